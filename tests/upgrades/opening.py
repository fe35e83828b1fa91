"""Runs with today's code where `storing` has run, and checks all that it stored."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

from django.test import Client
from django.test.utils import setup_test_environment

from clusters import leases
from clusters.models import Account
from jobs.models import Job
from jobs.secrets import vault
from portal.management import database
from tests.workers.conftest import Run
from workers import delivery
from workers.link import Address, Link

setup_test_environment()
database.migrate()
stored = json.loads(Path("stored.json").read_text())
api, staff = (Client(headers={"Authorization": f"Bearer {stored['tokens'][name]}"}) for name in ("alice", "staff"))
browser = Client()
assert browser.login(username="alice", password="not a real password")


def get(route):
    response = api.get(f"/api/v1/{route}")
    assert response.status_code == 200, (route, response.content)
    return response


def check_whole(job_id):
    assert get(f"jobs/{job_id}").json()["state"] == "succeeded"
    assert get(f"jobs/{job_id}/log").getvalue() == b"epoch 1\nepoch 2\nepoch 3\n"
    assert get(f"jobs/{job_id}/metrics").json() == {"loss": [[1, 1], [2, 1 / 2], [3, 1 / 3]]}
    artifacts = get(f"jobs/{job_id}/artifacts").json()
    assert [each["epoch"] or each["name"] for each in artifacts] == ["model.tar.gz", 3, 2, 1]
    for each in artifacts:
        assert hashlib.sha256(get(f"jobs/{job_id}/artifacts/{each['name']}").getvalue()).hexdigest() == each["sha256"]


check_whole(stored["done"])
done = Job.objects.get(pk=stored["done"])
assert browser.get(f"/jobs/{done.pk}/inputs/{done.inputs.get(name='notes.txt').pk}").getvalue() == b"notes"
assert get(f"compare?jobs={done.pk}").json()["items"][0]["metrics"] == {"loss": 1 / 3}
assert vault.read(done.owner_id, ["HF_TOKEN"]) == {"HF_TOKEN": "not a real one"}
assert (staff.get("/api/v1/usage").status_code, api.get("/api/v1/usage").status_code) == (200, 403)
for page in ("", *(f"/{stored[name]}" for name in ("running", "done", "unsent"))):
    assert browser.get(f"/jobs{page}").status_code == 200
dataset = done.owner.datasets.get()
assert (get("datasets/data").json()["state"], dataset.upload.read_bytes()) == ("uploading", b"half")

leases.revoke_all()
run = Run.__new__(Run)
run.person, run.job_id = SimpleNamespace(api=api), stored["running"]
run.links = {row.pk: Link(leases.acquire(row.pk), Address.of(row)) for row in Account.objects.all()}
run.folder = Path(run.sent.folder)
assert (run.job.state, run.log) == ("running", b"epoch 1\n")
run.print(b"epoch 3\n")
run.say("epoch", epoch=3, epochs=3, position=3, metrics={"loss": 1 / 3})
run.checkpoint(3)
run.finish()
run.sync(rounds=1)
check_whole(run.job_id)

run.job_id = stored["unsent"]
link = run.links[run.job.account_id]
link.scheduler._queue, link.scheduler._history = dict, lambda _: {}
delivery.deliver(link, run.job.submissions.get().pk)  # after a restore, this only looks for it
assert run.submit().state == "queued"
assert (run.folder / "origin/model.tar.gz").read_bytes() == b"model"
print("All of it opens.")
