"""Time the usage pages over a year of made-up starts: GPUPORTAL_HOME=$(mktemp -d) python benchmarks/usage.py"""

import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta

import django

STARTS, USERS, GROUPS = 100_000, 300, 30


def fill() -> None:
    from django.core.management import call_command
    from django.utils import timezone

    from clusters.models import Account, Cluster
    from jobs.models import Group, Job, Membership, Start
    from portal.models import User

    call_command("migrate", verbosity=0)
    if User.objects.exists():
        sys.exit("This fills the database with made-up rows. Give it a GPUPORTAL_HOME of its own.")
    chance, now = random.Random(1), timezone.now()
    users = User.objects.bulk_create(User(username=f"user{n}", is_staff=not n) for n in range(USERS))
    groups = Group.objects.bulk_create(Group(name=f"lab{n}") for n in range(GROUPS))
    Membership.objects.bulk_create(Membership(user=user, group=groups[n % GROUPS]) for n, user in enumerate(users))
    cluster = Cluster.objects.create(name="site", scheduler="slurm")
    account = Account.objects.create(cluster=cluster)
    pools = [cluster.pools.create(name=f"pool{n}").name for n in range(6)]
    packages = {f"package-{n}": "1.2.3" for n in range(150)}
    amounts = dict.fromkeys(("seed", "gpus", "cpus", "memory_mb", "disk_mb", "start_count"), 1)
    for first in range(0, STARTS, 1000):
        owners = [int(USERS * chance.random() ** 3) for _ in range(1000)]
        jobs = Job.objects.bulk_create(
            Job(owner=users[owner], account=account, state="succeeded", **amounts) for owner in owners
        )
        starts = []
        for index, (owner, job) in enumerate(zip(owners, jobs, strict=True)):
            began = now - timedelta(days=365 * (1 - (first + index) / STARTS))
            length = min(timedelta(hours=chance.expovariate(1 / 6)), now - began)
            gpus = chance.choice((1, 1, 1, 2, 4))
            measured = gpus * length.total_seconds() * (chance.random() < 0.8)
            idle = measured * chance.random() ** 6
            starts.append(
                Start(
                    **{"job": job, "owner": job.owner, "group": groups[owner % GROUPS], "cluster": cluster},
                    **{"number": 1, "pool": chance.choice(pools), "gpus": gpus, "packages": packages},
                    **{"began": began, "last_save": began + 0.8 * length, "last_seen": began + length},
                    **{"ended": began + length, "evicted": chance.random() < 0.3, "measured": measured, "idle": idle},
                    **{"measured_at_save": 0.8 * measured, "idle_at_save": 0.8 * idle},
                )
            )
        Start.objects.bulk_create(starts)


def measure(name: str, call: Callable[[], object]) -> None:
    spent = []
    for _ in range(3):
        began = time.perf_counter(), time.process_time()
        call()
        spent.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    wall, cpu = map(statistics.median, zip(*spent, strict=True))
    print(f"{name:<60}{wall:6.2f} s, {cpu:.2f} s of CPU")


def measure_all() -> None:
    from django.test import Client
    from django.utils import timezone

    from jobs import usage
    from jobs.occupancy import metrics
    from portal.models import User

    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get(username="user0"))
    year = f"/usage/history?since={timezone.now().date() - timedelta(days=365)}"
    measure("report(), 30 days", usage.report)
    measure("report(), a year", lambda: usage.report(365))
    measure("Prometheus metrics", metrics.text)
    splits = [f"{year}&{split}" for split in ("by=pool", "by=user", "by=group", "group=lab3")]
    for path in ("/usage/history", *splits, "/usage/attention"):
        assert client.get(path).status_code == 200
        measure(path, lambda path=path: client.get(path))  # type: ignore[misc]


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()
    fill()
    measure_all()
