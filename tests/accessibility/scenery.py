"""A portal with some of everything. The jobs' folders are written as a runner would, and read by the workers' code."""

import base64
import math
import time
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from clusters import audit, leases, presets
from clusters.models import Account, Checkup, Cluster, OwnEnvironment
from gpuportal.schedulers.census import Census, Counts, Tally
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs import actions, series
from jobs.models import Job, Start
from jobs.models.datasets import Dataset
from jobs.models.notifications import AllowedHost, Delivery
from jobs.notifications.message import Message
from jobs.occupancy import samples
from jobs.transitions import locked
from tests import labs
from tests.cli.serving import add_artifact, change
from tests.people import upload
from tests.workers.conftest import Run
from tests.workers.test_doctoring import BUSY
from tests.workers.test_trial_endings import SEEN
from workers import browsing
from workers.link import Address, Link

LOOP = "for epoch in range(20):\n    loss.backward()\n"


class Stage(Run):
    """One job after another, in the same accounts."""

    def __init__(self, person):
        Cluster.objects.update(transport="local")
        self.person = person
        self.links = {row.pk: Link(leases.acquire(row.pk), Address.of(row)) for row in Account.objects.all()}

    def take(self, job):
        self.job_id = job.pk
        job.submissions.update(attempted=True, scheduler_id=str(4100 + job.pk))
        change(job, state="queued")
        self.folder = Path(self.sent.folder)
        self.write("spec.json", {})
        return job.pk

    def queue(self, name, **fields):
        return self.take(self.person.submit(cluster="practice-slurm", name=name, **fields))

    def train(self, epochs, utilisation=95):
        began = time.time() - 60 * epochs
        self.say("start", time=began, node="gpu7", python="3.11.9", gpus=["NVIDIA A100"], pool="normal")
        self.say("packages", time=began, packages={"keras": "3.6.0", "numpy": "2.1.3"})
        for epoch in range(1, epochs + 1):
            now, loss = began + 60 * epoch, 2 * math.exp(-epoch / 4)
            metrics = {"loss": loss, "val_loss": loss + 0.02 * epoch, "accuracy": 1 - loss / 2}
            gpus = [{**BUSY, "utilisation": utilisation}]
            self.say("sample", time=now, node="gpu7", seconds=60, cpus=1, memory_mb=900, gpus=gpus)
            self.say("pace", time=now, call="1", epoch=epoch, step=300, seconds=60, steps=300, step_seconds=60)
            self.say("epoch", time=now, epoch=epoch, epochs=20, seconds=60, metrics=metrics)
            self.print(f"Epoch {epoch}/20 - 60s - loss: {loss:.4f}\n".encode())
        self.save(f"{epochs:06d}-0001", holds=["model", "optimizer"])
        return self.sync(rounds=1)

    def close(self):
        for link in self.links.values():
            link.close()
        Cluster.objects.filter(practice=True).update(transport="ssh")


def make(person, route, **fields):
    response = person.api.post(f"/api/v1/{route}", fields)
    assert response.status_code == 201, response.content
    return response.json()


def jobs(stage):
    """A job in each state, by that state."""
    alice, ids = stage.person, {}
    ids["held"] = stage.queue("resnet50-large-batch")
    stage.hear(Status(Phase.HELD, Cause.MEMORY, "over its cgroup limit"))
    ids["succeeded"] = stage.queue("digits", group="vision", arguments="--lr 0.01", secrets="HF_TOKEN")
    stage.train(20)
    stage.finish()
    stage.sync()
    ids["failed"] = stage.queue("segmentation")
    stage.say("start", node="gpu2")
    stage.print(b"Traceback (most recent call last):\nModuleNotFoundError: No module named 'cv2'\n")
    stage.finish(exit_code=1, model=None)
    stage.sync()
    for state, action in (("paused", actions.pause), ("cancelled", actions.cancel)):
        ids[state] = alice.submit(name=f"baseline-{len(ids)}").pk
        action(ids[state])
    ids["trial"] = stage.queue("transformer", trial="true")
    stage.say("start")
    stage.say("trial", **SEEN)
    stage.write("starts/0001/result.json", {"format": 1, "exit_code": 0})
    stage.sync()
    ids["running"] = stage.queue("unet_with_a_long_name_that_has_no_place_to_break_on_a_phone", group="vision")
    stage.train(12, utilisation=0)
    stage.write("starts/0001/files.json", {"files": [{"path": "plots/loss.png", "size": 48000, "mtime": time.time()}]})
    browsing.refresh(stage.link, [stage.job_id])
    ids["syncing"] = stage.queue("autoencoder")
    stage.say("start", node="gpu3")
    stage.finish()
    stage.follow()
    ids["queued"] = stage.queue("gan", script=upload(content=LOOP))
    ids["submitting"] = alice.submit(name="ablation").pk
    return ids


def sweep(alice):
    made = make(alice, "sweeps", script=upload(), cluster="practice-slurm", grid="--lr 0.1 0.01 0.001", at_once=2)
    *tried, waiting = Job.objects.filter(pk__in=made["jobs"]).order_by("pk")
    for rate, job in enumerate(tried, 1):
        with locked(job.pk) as row:
            series.append(row, {"loss": [(epoch, 1 / (rate * epoch)) for epoch in range(1, 9)]})
    add_artifact(tried[-1], b"model")
    return {"sweep": made["id"], "waiting": waiting.pk}


def belongings(alice):
    make(alice, "secrets", name="HF_TOKEN", value="not a real one")
    make(alice, "tokens", name="laptop")
    make(alice, "datasets", name="scans", filename="scans.tar", size=10**7)
    owned = {"owner": alice.user, "kind": "upload", "place": "data"}
    Dataset.objects.create(**owned, name="cifar", size=170 << 20, unpack=True, files=60000, sample="train/0.png")
    Dataset.objects.create(**owned, name="broken", state="refused", problem="It is not a whole archive.")
    AllowedHost.objects.create(host="hooks.example.invalid")
    make(alice, "notifications/destinations", kind="email", address="alice@example.invalid")
    ids = {
        f"{name}_environment": make(alice, "environments", cluster="practice-slurm", kind="venv", source=f"/{name}")[
            "id"
        ]
        for name in ("preparing", "ready", "failed")
    }
    rows, log = OwnEnvironment.objects, "Collecting torch\n" * 60
    facts = {"python": "3.11.9", "frameworks": "torch 2.5", "prefix": "/ready"}
    rows.filter(pk=ids["ready_environment"]).update(state="ready", facts=facts, log=log, packages="torch==2.5")
    rows.filter(pk=ids["failed_environment"]).update(state="failed", problem="There is no folder /failed.")
    return ids


def deliveries(alice):
    mailbox = alice.user.destinations.get()
    mailbox.deliveries.all().delete()
    message = Message("test", "A test", "", [], "/notifications").to_json()
    for state, error in (("sent", ""), ("failed", "The server refused it."), ("pending", "It did not answer.")):
        Delivery.objects.create(destination=mailbox, key=state, message=message, state=state, error=error)


def accounts(alice):
    """A cluster for each step of connecting. No worker runs, so none is contacted."""
    old, new = (f"ssh-ed25519 {base64.b64encode(bytes([byte]) * 51).decode()}" for byte in (1, 2))
    results = [{"test": "Login", "grade": "good", "text": "Logged in."}]
    results += [{"test": "Disk", "grade": "warning", "text": "2 GB are free in ~/gpuportal-jobs."}]
    question = {"host": "127.0.0.1", "username": "alice", "prompts": [{"text": "Password:", "echo": False}]}
    steps = {
        "keyed": ({"method": "key", "public_key": new}, None),
        "asking": ({}, {"stage": "login", "question": question, "reply_key": "00"}),
        "changed": ({"host_key": old, "shown": {"is_jump": False, "pinned": old, "key": new}}, None),
        "connected": ({"state": "connected", "host_key": old}, {"stage": "done", "results": results}),
    }
    for name, (fields, checkup) in steps.items():
        cluster = presets.every()["slurm"].add(name=name, host="127.0.0.1", port=1)
        fields = {"method": "password", "state": "new", **fields}
        account = cluster.accounts.create(owner=alice.user, username="alice", **fields)
        if checkup:
            Checkup.objects.create(account=account, **checkup)
    cluster.accounts.create(username="portal", state="dropped", problem="The connection was closed.")


def usage(stage, staff):
    link = next(iter(stage.links.values()))
    cluster = Account.objects.get(pk=link.lease.account_id).cluster
    cluster.sample_seconds = 3600  # so that the count stays fresh
    cluster.save()
    pools = list(cluster.pools.all())
    tally = Tally({"A100": Counts(portal=1, others=2, free=3, offline=1), "H100": Counts(elsewhere=4)}, queued=7)
    samples.store(link.lease, cluster, pools, Census(tally, {pool.name: tally for pool in pools}))
    for day in range(1, 12):
        began = timezone.now() - timedelta(days=day)
        ended = began + timedelta(hours=2 + day % 5)
        times = {"began": began, "last_seen": ended, "ended": ended, "last_save": ended - timedelta(hours=1)}
        where = {"cluster": cluster, "pool": pools[day % 2].name, "gpus": 2, "evicted": day % 3 == 0}
        Start.objects.create(owner=stage.person.user, number=1, **where, **times)
    audit.record(staff.user, "pause", stage.person.user, "baseline", "Its GPU was idle all night.", 4)


def fill(alice, bob, staff):
    """The numbers that the tour's addresses need."""
    labs.group("vision", bob, leads=[alice], gpus=16, gpu_hours=500)
    ids = belongings(alice)
    stage = Stage(alice)
    try:
        ids |= jobs(stage) | sweep(alice)
        usage(stage, staff)
    finally:
        stage.close()
    deliveries(alice)
    accounts(alice)
    return ids
