"""A commit runs with a secret on each real scheduler, and prints it."""

import hashlib
import re
import uuid

import pytest
import requests

from gpuportal.practice.processes import wait_until
from tests.repositories import Repository
from tests.stack.harness import CLUSTERS

pytestmark = pytest.mark.slow

TRAIN = """\
import hashlib, os, subprocess, sys
value = os.environ["HF_TOKEN"]
subprocess.run(["./tools/show"], check=True)
print(hashlib.sha256(value.encode()).hexdigest(), os.readlink("data"), open("data/note").read())
print("mode", oct(os.stat("../../secrets.json").st_mode & 0o777))
if sys.argv[1:]:
    raise ValueError(value)
"""
FILES = {"train.py": TRAIN, "tools/show*": "#!/bin/bash -x\nenv A=$HF_TOKEN", "v1/note": "linked", "data": "-> v1"}
ROUTES = ("", "/log", "/events", "/starts", "/submissions", "/files", "/metrics", "/artifacts")
PAGES = ("", "/live", "/again", "/files", "/log", "/log/view")


def test_a_commit_runs_with_a_secret_that_shows_nowhere(portal, api):
    value = f"hf_{uuid.uuid4().hex}"
    study = Repository(portal.data / "home" / f"study-{uuid.uuid4().hex[:6]}", FILES)
    api.call("POST", "secrets", data={"name": "HF_TOKEN", "value": f"{value}\n"})
    fields = {"git_url": f"~/{study.path.name}", "secrets": "HF_TOKEN", "gpus": 0}
    endings = {"succeeded": {"cluster": CLUSTERS[0]}, "failed": {"cluster": CLUSTERS[1], "arguments": "fail"}}
    ids = {state: api.call("POST", "jobs", data=fields | more).json()["id"] for state, more in endings.items()}
    browser = requests.Session()
    browser.get(portal.command("link", "program").stdout.strip())

    seen = [api.get("secrets").text, api.get("jobs").text]
    pages = ["/secrets", "/jobs", "/jobs/new"]
    for state, job_id in ids.items():
        job, log = api.wait(job_id, state), api.log(job_id)
        assert f"{hashlib.sha256(value.encode()).hexdigest()} v1 linked\nmode 0o600\n" in log
        assert re.search(r"^HF_TOKEN=\[secret HF_TOKEN\]$", log, re.MULTILINE) and job["git"]["commit"] == study.first
        seen += [api.get(f"jobs/{job_id}{route}").text for route in ROUTES]
        pages += [f"/jobs/{job_id}{page}" for page in PAGES]
    assert job["reason"].endswith("ValueError: [secret HF_TOKEN]")
    for page in pages:
        answer = browser.get(portal.url + page, allow_redirects=False)
        assert answer.status_code == 200, page
        seen.append(answer.text)
    assert not [text for text in seen if value in text]

    folders = [folder for job_id in ids.values() for folder in portal.data.glob(f"jobs/{job_id}-*")]
    assert len(folders) == 2
    wait_until(lambda: not any((folder / "secrets.json").exists() for folder in folders), 30, "the secrets' removal")
    # The database, the portal's logs, the job folders with their submit files, and the schedulers' own files.
    assert portal.login(f"grep -rlsF {value} /practice/data /tmp || true") == ""
    files = [*portal.home.glob("*.sqlite3*"), *portal.home.glob("logs/*"), *portal.home.glob("job-data/*/log*")]
    assert len(files) > 4 and not [file for file in files if value.encode() in file.read_bytes()]
