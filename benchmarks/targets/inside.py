"""What the benchmarks of pages do in a portal's own database and folders. `serving.inside` calls these."""

import math
import random
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.targets import campus
from clusters.models import Cluster
from jobs import logs, series
from jobs.models import Group, Job
from jobs.transitions import locked
from portal.models import ApiToken, User

Headers = dict[str, str]


def _signed_in(user: User) -> Headers:
    """For pages and for the API."""
    client, name = Client(), settings.SESSION_COOKIE_NAME
    client.force_login(user)
    return {"Cookie": f"{name}={client.cookies[name].value}", "Authorization": f"Bearer {ApiToken.issue(user)}"}


def make_campus(jobs: int, names: list[str]) -> dict[str, Any]:
    call_command("migrate", verbosity=0)
    campus.fill(jobs)
    own = Job.objects.filter(owner__username="user0")
    return {
        "headers": {user.username: _signed_in(user) for user in User.objects.filter(username__in=names)},
        "own": list(own.values_list("pk", flat=True)),
        "shared": list(own.filter(group__name="lab0").values_list("pk", flat=True)),
    }


def count_queries(requests: list[tuple[str, Headers]]) -> list[int]:
    counts = []
    for path, headers in requests:
        with CaptureQueriesContext(connection) as queries:
            assert Client(SERVER_NAME="localhost").get(path, headers=headers).status_code == 200, path
        counts.append(len(queries))
    return counts


def make_big_jobs(log_bytes: int, points: int, line_counts: list[int], peak: float) -> dict[str, Any]:
    """A job for each number of lines. They have one log between them, by hard links."""
    call_command("migrate", verbosity=0)
    campus.fill(1000)
    jobs = list(Job.objects.filter(owner__username="user0", state="succeeded")[: len(line_counts)])
    bar = "".join(f"\r{done:3}%|{'█' * (done // 10):10}| {done}/100 [00:01<00:02, 48.1it/s]" for done in (0, 50, 100))
    page = "".join(
        f"step {n} loss 0.{n:06} accuracy 0.9{n:05} rate 0.001\n" + f"{bar}\n" * (n % 10 == 0) for n in range(10**5)
    )
    with locked(jobs[0].pk) as first:
        while first.log_size < log_bytes:
            logs.append(first, page.encode())
        logs.append(first, b"The last line.\n")
    chance = random.Random(1)
    for each, lines in zip(jobs, line_counts, strict=True):
        with locked(each.pk) as job:
            if job.pk != first.pk:
                job.data_folder.mkdir()
                (job.data_folder / "log").hardlink_to(first.data_folder / "log")
                job.log_size = first.log_size
            length = points // lines
            for part in range(4):
                # Each start but the last goes on past its checkpoint, with values that the next replaces.
                kept = range(part * length // 4, (part + 1) * length // 4)
                lost = [(x, 2 * peak) for x in range(kept.stop, kept.stop + length // 50) if part < 3]
                for line in range(lines):
                    new = [(x, peak if x == length // 3 else math.exp(-x / length) + chance.random() / 9) for x in kept]
                    series.append(job, {f"metric{line}": new + lost}, axis="step")
    return {"headers": _signed_in(jobs[0].owner), "jobs": [job.pk for job in jobs]}


def make_lab(people: int, ssh_port: int) -> dict[str, Any]:
    """Also has the worker reach the practice Slurm through that port."""
    lab = Group.objects.create(name="lab")
    users = [User.objects.create_user(f"member{number}", is_staff=True) for number in range(people)]
    lab.members.set(users)
    Cluster.objects.filter(name="practice-slurm").update(port=ssh_port)
    return {"headers": [_signed_in(user) for user in users]}
