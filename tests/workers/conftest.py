"""A job whose folder is on this disk. The tests write it as a runner would, or as no runner would."""

import hashlib
import json
import time
from pathlib import Path

import pytest
from django.utils import timezone

from clusters import leases
from clusters.models import Cluster
from jobs import logs
from jobs.models import Artifact, Job, Submission
from jobs.states import State
from workers import following, statuses, transfers, verification
from workers.link import Address, Link


def checksum(data):
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


class Run:
    def __init__(self, person):
        Cluster.objects.update(transport="local")
        job = person.submit(cluster="practice-slurm")
        job.submissions.update(attempted=True, scheduler_id="1")
        Job.objects.update(state=State.QUEUED)
        self.folder = Path(job.submissions.get().folder)
        self.write("spec.json", {})
        self.link = Link(leases.acquire(job.account_id), Address.of(job.account))

    @property
    def job(self):
        return Job.objects.get()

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

    def checkpoint(self, epoch, listed_as="weights", announced=True):
        name = f"{epoch:06d}-0001"
        self.write(f"checkpoints/{name}/weights", b"w" * epoch)
        files = [{"path": listed_as, **checksum(b"w" * epoch)}]
        self.write(f"checkpoints/{name}/manifest.json", {"format": 1, "files": files})
        if announced:
            self.say("checkpoint", name=name, epoch=epoch, position=epoch, size=epoch)
        return self.folder / "checkpoints" / name

    def finish(self, start=1, **fields):
        self.write(f"starts/{start:04d}/model.tar.gz", b"model")
        result = {"format": 1, "time": time.time(), "exit_code": 0, "error": None, "model": checksum(b"model")}
        self.write(f"starts/{start:04d}/result.json", result | fields)

    def follow(self):
        for _ in range(50):
            if not following.follow(self.link, Submission.objects.filter(closed=False)):
                return self.job
        raise AssertionError("The folder was never caught up with.")

    def sync(self, rounds=3):
        self.follow()
        for _ in range(rounds):
            Artifact.objects.update(due=timezone.now())
            for artifact in Artifact.objects.all():
                transfers.fetch(self.link, artifact.pk)
                verification.verify(artifact.pk)
        return self.job

    def hear(self, status):
        """Give the job one answer of its scheduler. The contract suite shows that real ones answer so."""
        self.link.scheduler.query = lambda handles: {handle.token: status for handle in handles}
        statuses.query(self.link, Submission.objects.filter(closed=False))
        return self.job


@pytest.fixture
def run(alice):
    run = Run(alice)
    yield run
    run.link.close()
