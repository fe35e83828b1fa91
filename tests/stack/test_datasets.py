"""Datasets reach real jobs, and an upload outlasts a broken network and a closed tab."""

import io
import random
import re
import zipfile
import zlib

import pytest
from playwright.sync_api import expect

from gpuportal.practice.processes import wait_until
from tests.datasets.server import Server
from tests.stack.harness import CLUSTERS

pytestmark = pytest.mark.slow

SCRIPT = """
import os, pathlib, sys
names = "data/pets/cats/é, 1.txt", "data/words.txt", "own/rows.csv"
print(*(open(name).read() for name in names), os.path.islink("own"))
try:
    open("data/pets/cache", "w")
except PermissionError:
    print("read-only")
if not os.path.exists("data/round"):
    pathlib.Path("data/round").write_text("1")
    sys.exit(85)
"""


def test_each_kind_reaches_a_job_on_each_scheduler_in_every_round(portal, api):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("top/cats/é, 1.txt", "cat")
    api.call("POST", "datasets", json={"filename": "pets.zip", "size": packed.tell(), "place": "data/pets"})
    api.call("PUT", "datasets/pets/content", data=packed.getvalue())
    portal.login("mkdir -p tables && printf rows > tables/rows.csv")
    with Server() as server:
        server.files["/my%20words.txt"] = b"words"
        api.call("POST", "datasets", json={"name": "words", "address": f"{server.url}/my%20words.txt?v=1&w=2"})
        for cluster in CLUSTERS:
            api.call("POST", "datasets", json={"name": cluster, "path": "~/tables", "cluster": cluster})
        wait_until(lambda: api.get("datasets/pets").json()["state"] == "ready", 30, "the check")
        names = ["pets", "words=data/words.txt"]
        jobs = [api.submit(cluster, SCRIPT, datasets=[*names, f"{cluster}=own"]) for cluster in CLUSTERS]
        for job in jobs:
            api.wait(job, "succeeded")
            assert api.log(job).count("cat words rows True\nread-only\n") == 2
            assert api.model(job) == {"data/round": b"1"}

    for name in ("pets", "words", *CLUSTERS):
        api.call("DELETE", f"datasets/{name}")
    wait_until(lambda: not any(portal.data.glob("**/datasets/*")), 30, "the copies to go")
    assert portal.login("cat tables/rows.csv && touch tables/rows.csv").endswith("rows")


def test_an_upload_goes_on_after_a_break_and_a_closed_page_but_not_with_another_file(page, portal, tmp_path):
    content, chunk = random.Random(0).randbytes(9 << 20), 4 << 20
    network = page.context.new_cdp_session(page)  # Playwright's own routes would copy every chunk
    network.send("Network.enable", {"maxPostDataSize": 1})

    def block(*chunks):
        urls = [f"*?crc32={zlib.crc32(content[: number * chunk])}" for number in chunks]
        network.send("Network.setBlockedURLs", {"urls": urls})

    def choose(data):
        (tmp_path / "big.bin").write_bytes(data)
        page.goto("/datasets")
        page.get_by_label("File or archive").set_input_files(tmp_path / "big.bin")
        page.get_by_role("button", name="Add dataset").click()

    block(1, 2)
    choose(content)
    expect(page.locator("#uploading")).to_contain_text("goes on by itself from 4 MB of 9 MB")
    block(0, 2)
    expect(page.locator("#uploading")).to_contain_text("goes on by itself from 8 MB of 9 MB")
    page.goto("/datasets")
    expect(page.locator("#datasets")).to_contain_text("8 MB of 9 MB is here")

    block(0, 1)
    choose(content[:chunk] + b"other" + content[chunk + 5 :])
    expect(page.get_by_role("alert")).to_contain_text("began with another file")
    choose(content)
    expect(page.locator("#datasets .state")).to_have_text("Ready")
    assert content in [file.read_bytes() for file in portal.home.glob("datasets/*/upload")]

    page.goto("/jobs/new")
    page.get_by_role("checkbox", name="big.bin").check()
    expect(page.locator("#preview")).to_contain_text(re.compile(r"transfer_input_files = .*/dataset-\w+\.bin"))
    page.get_by_label("Place of big.bin").fill("../x")
    expect(page.locator("#preview")).to_contain_text("not a place inside")
