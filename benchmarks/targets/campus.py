"""A year of a made-up campus, written straight into an empty database.

300 users work in 30 groups, and every tenth is in two. `user0`, who is staff, owns about 30% of the jobs. Jobs come
in bursts of one user's, mostly in that user's two favourite pools, and 60% of the bursts are shared. A job has a
submission, an input, about seven events and two artifacts. A quarter are evicted and start again. The newest 1% are
unfinished. No account is connected, so no worker contacts anything.
"""

import itertools
import random
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db import connection, connections, models, transaction
from django.utils import timezone

from clusters.models import Account, Cluster
from jobs.hours import tallying
from jobs.models import Artifact, Blob, Event, Group, Input, Job, Membership, Quota, Start, Submission
from portal.models import User

USERS, GROUPS, BLOBS = 300, 30, 200
WORDS = ("resnet", "bert", "unet", "vit", "gan", "lstm", "diffusion", "baseline", "ablation", "finetune", "distil")
PACKAGES = {f"package-{number}": "1.2.3" for number in range(100)}
FORECAST = {"level": "exact", "method": "keras", "reason": "", "place": "train.py, line 40", "advice": []}
IDLE = {"cause": "idle-gpu", "fatal": False, "title": "Its GPU is idle", "evidence": "0% for an hour.", "advice": ""}


class _Table:
    """Inserts rows many times faster than `bulk_create`, which prepares every default anew for each."""

    def __init__(self, model: type[models.Model], **common: Any) -> None:
        self._database, self._name, blank = connections["default"], model._meta.db_table, model(**common)
        self._fields = {field.attname: field for field in model._meta.concrete_fields if not field.primary_key}
        self._blank = {name: self._prepare(name, getattr(blank, name)) for name in self._fields}
        self._rows: list[list[Any]] = []
        self._count = model._default_manager.count()

    def _prepare(self, name: str, value: Any) -> Any:
        return self._fields[name].get_db_prep_save(value, self._database)

    def add(self, **values: Any) -> int:
        """Returns the id that the row will have in a table from which nothing was ever deleted."""
        for name, value in values.items():
            if isinstance(value, datetime):
                values[name] = str(value.replace(tzinfo=None))  # both connections are in UTC
            elif isinstance(value, list):
                values[name] = self._prepare(name, value)
        self._rows.append([*(self._blank | values).values()])
        if len(self._rows) >= 5000:
            self.write()
        self._count += 1
        return self._count

    def write(self) -> None:
        table = f"{self._name} ({', '.join(map(connection.ops.quote_name, self._fields))})"
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                    for row in self._rows:
                        copy.write_row(row)
            else:
                cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(self._fields))})", self._rows)
        self._rows = []


class _Campus:
    def __init__(self) -> None:
        self.chance, self.now = random.Random(1), timezone.now()
        self.users = User.objects.bulk_create(User(username=f"user{n}", is_staff=not n) for n in range(USERS))
        groups = Group.objects.bulk_create(Group(name=f"lab{n}") for n in range(GROUPS))
        self.groups = defaultdict(list)
        for number, user in enumerate(self.users):
            self.groups[user] += [groups[number % GROUPS], *([groups[(number + 7) % GROUPS]] * (number % 10 == 0))]
        Membership.objects.bulk_create(
            Membership(user=user, group=group, is_lead=number < 2 * GROUPS)
            for number, user in enumerate(self.users)
            for group in self.groups[user]
        )
        Quota.objects.create(default_for="users", gpus=1, gpu_hours=10**6, storage_gb=10**6)
        self.places = []
        for scheduler in ("htcondor", "slurm"):
            cluster = Cluster.objects.create(name=f"campus-{scheduler}", scheduler=scheduler)
            account = Account.objects.create(cluster=cluster, state=Account.State.OFF)
            self.places += [(account, cluster.pools.create(name=f"pool{n}").name) for n in range(3)]
        self.blobs = Blob.objects.bulk_create(Blob(sha256=f"{n:064x}", size=5000) for n in range(BLOBS))
        amounts = {"seed": 1, "cpus": 4, "memory_mb": 8192, "disk_mb": 8192, "epochs": 50, "checkpoint_epochs": 1}
        given = {"arguments": ["--rate", "0.001", "--batch", "64"], "code_hash": "f" * 64, "environment": "default"}
        known = {"forecast": FORECAST, "metrics": {"loss": 0.21, "val_loss": 0.34, "accuracy": 0.93}, "log_size": 0}
        self.jobs = _Table(Job, **amounts, **given, **known)
        self.submissions = _Table(Submission, submit_file="# a line of a submit file\n" * 50, options={"gpus": 1})
        self.starts = _Table(Start, packages=PACKAGES, python="3.11.7")
        self.events, self.inputs = _Table(Event), _Table(Input, name="train.py")
        self.artifacts = _Table(Artifact, stage=Artifact.Stage.READY, size=10**6, sha256="e" * 64)

    def fill(self, count: int) -> None:
        chance, made = self.chance, 0
        while made < count:
            number = 0 if chance.random() < 0.25 else int(USERS * chance.random() ** 2)
            user, name = self.users[number], "-".join(chance.sample(WORDS, 2))
            place = self.places[(number + chance.choice((0, 0, 0, 1, 1, chance.randrange(6)))) % 6]
            group = chance.choice(self.groups[user]).pk if chance.random() < 0.6 else None
            for _ in range(min(count - made, chance.choice((1, 1, 1, 1, 2, 3, 5, 12)))):
                created = self.now - timedelta(days=365 * (1 - made / count))
                self._job(user.pk, group, *place, f"{name}-{made}", created, is_new=made >= 0.99 * count)
                made += 1
        for table in (self.jobs, self.submissions, self.starts, self.events, self.inputs, self.artifacts):
            table.write()

    def _job(
        self, owner: int, group: int | None, account: Account, pool: str, name: str, created: datetime, is_new: bool
    ) -> None:
        chance = self.chance
        if is_new:
            state = chance.choices(("running", "queued", "held", "paused"), (40, 50, 3, 7))[0]
        else:
            state = chance.choices(("succeeded", "failed", "cancelled"), (75, 17, 8))[0]
        lengths = [
            chance.expovariate(1 / 6) for _ in range(0 if state == "queued" else chance.choice((1,) * 6 + (2, 3)))
        ]
        hours = itertools.accumulate([chance.random(), *lengths])
        times = [min(self.now, created + timedelta(hours=hour)) for hour in hours]
        gpus, whose = chance.choice((1, 1, 1, 2, 4)), {"owner_id": owner, "group_id": group}
        job = self.jobs.add(
            **whose,
            **{"account_id": account.pk, "name": name, "entry": f"train_{name.partition('-')[0]}.py", "pools": [pool]},
            **{"gpus": gpus, "state": state, "created": created, "finished": None if is_new else times[-1]},
            **{"start_count": len(lengths), "epoch": 50 if lengths else None},
            **({"findings": [IDLE]} if state == "running" and chance.random() < 0.05 else {}),
        )
        is_open = is_new and state != "paused"
        submission = self.submissions.add(
            **{"job_id": job, "account_id": account.pk, "token": f"{job:032x}", "folder": f"jobs/{job}"},
            **{"created": created, "attempted": True, "scheduler_id": str(job), "closed": not is_open},
            **({} if is_open else {"ended": times[-1], "settled": times[-1], "folder_removed": True}),
        )
        self.inputs.add(job_id=job, blob_id=chance.choice(self.blobs).pk)
        for entered in ("submitting", "queued"):
            self.events.add(job_id=job, kind="state", state=entered, time=created, text=f"It is {entered}.")
        for number, (began, ended) in enumerate(itertools.pairwise(times), 1):
            is_last = number == len(lengths)
            measured = gpus * (ended - began).total_seconds() * (chance.random() < 0.8)
            idle = measured * chance.random() ** 6
            self.starts.add(
                **whose,
                **{"job_id": job, "submission_id": submission, "cluster_id": account.cluster_id, "pool": pool},
                **{"number": number, "folder": f"starts/{number}", "node": f"n{chance.randrange(80)}", "gpus": gpus},
                **{"began": began, "last_save": began + 0.8 * (ended - began), "last_seen": ended},
                **{"ended": None if is_last and state == "running" else ended, "evicted": not is_last},
                **{"measured": measured, "idle": idle, "measured_at_save": 0.8 * measured, "idle_at_save": 0.8 * idle},
            )
            for kind in ("start", "checkpoint", "checkpoint"):
                self.events.add(job_id=job, kind=kind, time=began, text=f"A {kind} of start {number}.")
        if state != "queued":
            self.events.add(job_id=job, kind="state", state=state, time=times[-1], text=f"It is {state}.")
            files = {"checkpoint": "checkpoint.tar", **({"model": "model.tar.gz"} if state == "succeeded" else {})}
            for kind, file in files.items():
                self.artifacts.add(job_id=job, submission_id=submission, kind=kind, name=file, epoch=50)


def fill(jobs: int) -> None:
    with connection.cursor() as cursor:
        for setting in ("cache_size = -500000", "journal_mode = OFF") if connection.vendor == "sqlite" else ():
            cursor.execute(f"PRAGMA {setting}")  # for this connection only
    with transaction.atomic():
        _Campus().fill(jobs)
        tallying.catch_up()  # as a worker has done every hour
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # as its own daemon would have, long since
