"""A job whose folder is on this disk. The tests write it as a runner would, or as no runner would."""

import hashlib
import json
import time
from pathlib import Path

import pytest
from django.utils import timezone

from clusters import leases
from clusters.models import Account, Cluster
from gpuportal.schedulers.values import Cause, Handle, Phase, Status
from jobs import logs
from jobs.models import Artifact, Job, Submission
from jobs.states import State
from workers import delivery, following, housekeeping, statuses, submitting, transfers, verification
from workers.link import Address, Link


def checksum(data):
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


class Run:
    def __init__(self, person, **fields):
        Cluster.objects.update(transport="local")
        self.person = person
        job = person.submit(cluster="practice-slurm", **fields)
        self.job_id = job.pk
        job.submissions.update(attempted=True, scheduler_id="1")
        Job.objects.update(state=State.QUEUED)
        self.links = {row.pk: Link(leases.acquire(row.pk), Address.of(row)) for row in Account.objects.all()}
        self.folder = Path(self.sent.folder)
        self.write("spec.json", {})

    @property
    def job(self):
        return Job.objects.get(pk=self.job_id)

    @property
    def sent(self):
        """The last submission that reached its scheduler."""
        return self.job.submissions.exclude(scheduler_id="").last()

    @property
    def link(self):
        return self.links[self.sent.account_id]

    @property
    def spec(self):
        return json.loads((self.folder / "spec.json").read_text())

    def post(self, action, status=202, **fields):
        response = self.person.api.post(f"/api/v1/jobs/{self.job_id}/{action}", fields)
        assert response.status_code == status, response.content
        return response.json() if response.content else None

    def get(self, route):
        return self.person.get(f"jobs/{self.job_id}/{route}")

    def offered(self):
        return [row["epoch"] or row["name"] for row in self.get("artifacts").json()]

    @property
    def log(self):
        return b"".join(logs.chunks(self.job))

    def events(self, kind):
        return [event.text for event in self.job.events.filter(kind=kind)]

    def write(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / path).open("ab") as file:
            file.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")

    def say(self, event, start=1, **fields):
        self.write(f"starts/{start:04d}/journal-0.jsonl", {"event": event, "time": time.time(), **fields})

    def print(self, data, start=1):
        self.write(f"starts/{start:04d}/log-0.txt", data)

    def checkpoint(self, epoch, listed_as="weights", announced=True, start=1, needs=()):
        name = f"{epoch:06d}-{start:04d}"
        self.write(f"checkpoints/{name}/weights", b"w" * epoch)
        files = [{"path": listed_as, **checksum(b"w" * epoch)}]
        self.write(f"checkpoints/{name}/manifest.json", {"format": 1, "epoch": epoch, "needs": needs, "files": files})
        if announced:
            self.say("checkpoint", start, name=name, epoch=epoch, position=epoch, size=epoch)
        return self.folder / "checkpoints" / name

    def save(self, name, announced=True, **fields):
        """A checkpoint under any name, described as the runner describes it."""
        position, start, _, step = map(int, [*name.split("-"), 0, 0][:4])
        described = {"kind": "loop", "epoch": position, "position": position, "step": step, **fields}
        self.write(f"checkpoints/{name}/state", name.encode())
        files = [{"path": "state", **checksum(name.encode())}]
        self.write(f"checkpoints/{name}/manifest.json", {"format": 1, "files": files, **described})
        if announced:
            self.say("checkpoint", start, name=name, size=len(name), **described)

    def page(self):
        return self.person.page(f"/jobs/{self.job_id}")

    def finish(self, start=1, archive=b"model", **fields):
        self.write(f"starts/{start:04d}/model.tar.gz", archive)
        result = {"format": 1, "time": time.time(), "exit_code": 0, "error": None, "model": checksum(archive)}
        self.write(f"starts/{start:04d}/result.json", result | fields)

    def follow(self):
        for _ in range(50):
            if not following.follow(self.link, self.link.listed()):
                return self.job
        raise AssertionError("The folder was never caught up with.")

    def sync(self, rounds=3):
        self.follow()
        for _ in range(rounds):
            Artifact.objects.update(due=timezone.now())
            for artifact in Artifact.objects.all():
                transfers.fetch(self.links[artifact.submission.account_id], artifact.pk)
                verification.verify(artifact.pk)
        return self.job

    def hear(self, status):
        """Give the job one answer of its scheduler. The contract suite shows that real ones answer so."""
        self.link.scheduler.query = lambda handles: {handle.token: status for handle in handles}
        statuses.query(self.link, self.link.listed())
        return self.job

    def leave(self, cause=Cause.CANCELLED):
        self.hear(Status(Phase.ENDED, cause))
        return self.sync()

    def submit(self):
        """Deliver and stage what waits, for a scheduler that takes anything."""
        for link in self.links.values():
            link.scheduler.submit = lambda requests: [Handle(row.token, row.folder, "2") for row in requests]
            Submission.objects.update(due=timezone.now())
            for submission in delivery.due(link):
                delivery.deliver(link, submission.pk)
            submitting.submit_due(link)
        self.folder = Path(self.sent.folder)
        return self.job

    def keep_house(self):
        Submission.objects.exclude(tidy_due=None).update(tidy_due=timezone.now())
        for link in self.links.values():
            housekeeping.do_due(link)
        return self.job


@pytest.fixture
def run(alice, request):
    """A test gives its job other fields with the mark `job`."""
    mark = request.node.get_closest_marker("job")
    run = Run(alice, **(mark.kwargs if mark else {}))
    yield run
    for link in run.links.values():
        link.close()
