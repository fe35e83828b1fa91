"""Time the usage page over a year of samples, in a home of its own: python benchmarks/occupancy.py [POOLS]

Times are CPU times, which with SQLite include the database's.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta

import django

SAMPLES = 365 * 288  # one every five minutes, each unlike the last
STARTS = 100_000


def timed(label: str, work: Callable[[], object], times: int = 5) -> None:
    seconds = []
    for _ in range(times):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    print(f"{label}: {statistics.median(seconds) * 1000:,.0f} ms", flush=True)


def main(pool_count: int) -> None:
    from django.core.management import call_command
    from django.db import connection, transaction
    from django.test import Client
    from django.utils import timezone

    from clusters.models import Cluster, PoolHour, PoolSample
    from jobs.models import Start
    from jobs.occupancy import history
    from portal.models import User

    call_command("migrate", verbosity=0)
    cluster, now = Cluster.objects.create(name="year", scheduler="slurm"), timezone.now()
    pools = [cluster.pools.create(name=f"p{number}") for number in range(pool_count)]
    moments = [connection.ops.adapt_datetimefield_value(now - timedelta(minutes=5 * n)) for n in range(SAMPLES)]
    columns = "pool_id, time, gpus, in_use, free, portal, elsewhere, offline, queued"
    with transaction.atomic(), connection.cursor() as cursor:
        for pool in pools:
            rows = [(pool.pk, at, used := random.randrange(64), 64 - used, used // 2) for at in reversed(moments)]
            cursor.executemany(
                f"INSERT INTO {PoolSample._meta.db_table} ({columns}) VALUES (%s, %s, 64, %s, %s, %s, 0, 0, 3)", rows
            )
        same = {"cluster": cluster, "number": 1, "gpus": 1, "began": now, "last_seen": now, "ended": now}
        Start.objects.bulk_create(Start(pool=random.choice(pools).name, **same) for _ in range(STARTS))
    browser = Client(SERVER_NAME="localhost")
    browser.force_login(User.objects.create_user("staff", is_staff=True))

    def get(path: str) -> None:
        assert browser.get(path).status_code == 200

    print(f"{pool_count} pools, {PoolSample.objects.count():,} samples, {STARTS:,} starts")
    timed("a year's charts, before the roll-up", lambda: get("/usage/occupancy?range=year"), times=1)
    timed("rolling the whole year up", history.roll_up, times=1)
    print(f"left: {PoolSample.objects.count():,} samples, {PoolHour.objects.count():,} hours")
    for name in ("year", "month", "day"):
        timed(f"a {name}'s charts", lambda name=name: get(f"/usage/occupancy?range={name}"))
    timed("the page", lambda: get("/usage"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(GPUPORTAL_HOME=home, GPUPORTAL_DATABASE_URL="", DJANGO_SETTINGS_MODULE="portal.settings")
        django.setup()
        main(int(sys.argv[1]) if sys.argv[1:] else 6)
