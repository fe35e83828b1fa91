"""Runs in an earlier commit's tree, with that commit's code and test helpers, and stores a little of everything."""

import json
from pathlib import Path

from django.core.management import call_command
from django.test.utils import setup_test_environment

from gpuportal.practice.clusters import Access
from portal.models import ApiToken
from portal.server import practice
from tests.people import Person, upload
from tests.workers.conftest import Run


def train(run, epoch):
    run.print(f"epoch {epoch}\n".encode())
    run.say("epoch", epoch=epoch, epochs=3, position=epoch, metrics={"loss": 1 / epoch})
    run.checkpoint(epoch)


setup_test_environment()
call_command("migrate", verbosity=0)
# The job folders' root is relative, so that the whole can be unpacked anywhere.
practice.register(Access("127.0.0.1", 1, "nobody", Path("key"), "", "cluster", "python3", True))
alice, staff = Person("alice", password="not a real password"), Person("staff", is_staff=True)
assert alice.api.post("/api/v1/secrets", {"name": "HF_TOKEN", "value": "not a real one"}).status_code == 201
assert alice.api.post("/api/v1/datasets", {"name": "data", "filename": "data.bin", "size": 8}).status_code == 201
assert alice.api.put("/api/v1/datasets/data/content", b"half", "application/octet-stream").status_code < 300

running = Run(alice, secrets="HF_TOKEN")
running.say("start")
train(running, 1)
running.sync()
train(running, 2)  # which the portal has not seen yet

done = Run.__new__(Run)
done.person, done.links = alice, running.links
done.job_id = alice.submit(cluster="practice-slurm", files=upload("notes.txt", "notes")).pk
done.job.submissions.update(attempted=True, scheduler_id="2")
type(done.job).objects.filter(pk=done.job_id).update(state="queued")
done.folder = Path(done.sent.folder)
done.say("start")
for epoch in (1, 2, 3):
    train(done, epoch)
done.finish()
done.link.listed = done.job.submissions.all
done.sync()
assert (done.job.state, running.job.state) == ("succeeded", "running")

unsent = alice.submit(cluster="practice-slurm", start_from=done.job_id)
stored = {"running": running.job_id, "done": done.job_id, "unsent": unsent.pk}
stored["tokens"] = {person.user.username: ApiToken.issue(person.user) for person in (alice, staff)}
Path("stored.json").write_text(json.dumps(stored))
