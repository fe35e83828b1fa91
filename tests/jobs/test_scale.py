"""What pages and scans cost does not grow with the finished jobs of others."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.utils import timezone

from jobs import admission
from jobs.hours import tallying
from jobs.models import Artifact, Event, Job, Start, Submission
from jobs.quotas import overruns
from tests import labs
from workers import control, delivery, housekeeping, sampling, submitting, tidying, timing, transfers, waiting
from workers.link import Link

OLD_JOBS = 300
PATHS = (
    *("/jobs", "/jobs?state=succeeded&cluster=practice-htcondor&q=x", "/api/v1/jobs?state=succeeded", "/usage"),
    *("/usage/history", "/usage/history?since=2020-01-01&by=user", "/usage/attention"),
)


def add_old_jobs(owner, account, count):
    began = timezone.now() - timedelta(days=60)
    amounts = dict.fromkeys(("seed", "gpus", "cpus", "memory_mb", "disk_mb"), 1)
    jobs = Job.objects.bulk_create(
        Job(owner=owner, account=account, state="succeeded", finished=began, **amounts) for _ in range(count)
    )
    sent = Submission.objects.bulk_create(
        Submission(job=job, account=account, token=str(job.pk), options={}, closed=True, settled=began) for job in jobs
    )
    times = {"began": began, "last_seen": began, "ended": began + timedelta(seconds=1)}
    Start.objects.bulk_create(
        Start(job=row.job, submission=row, owner=owner, cluster=account.cluster, number=1, gpus=1, **times)
        for row in sent
    )
    Artifact.objects.bulk_create(Artifact(job=row.job, submission=row, stage="ready") for row in sent)
    Event.objects.bulk_create(Event(job=job, state="queued") for job in jobs)
    tallying.catch_up()


def cost(call):
    """Its queries, and on SQLite the instructions that they take."""
    queries, steps = [], []
    if is_sqlite := connection.vendor == "sqlite":
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    with connection.execute_wrapper(lambda execute, *query: queries.append(1) or execute(*query)):
        call()
    if is_sqlite:
        connection.connection.set_progress_handler(None, 1)
    return len(queries), len(steps)


def test_pages_and_scans_read_no_old_jobs_of_others(staff, alice, bob):
    labs.group("vision", staff, alice, gpus=1, gpu_hours=10, storage_gb=1)
    job, _ = (alice.submit(group="vision") for _ in range(2))
    link = SimpleNamespace(lease=SimpleNamespace(account_id=job.account_id), listed=lambda: Link.listed(link))
    calls = {
        path: lambda path=path: (
            (staff.api if "api" in path else staff.browser).get(path).status_code == 200 or pytest.fail(path)
        )
        for path in (*PATHS, job.get_absolute_url())
    }
    scanning = (submitting, tidying, timing, transfers, delivery, waiting)
    calls |= {part: lambda part=part: list(part.due(link)) for part in scanning}
    calls |= {part: lambda part=part: part.anything_due(link) for part in (control, housekeeping)}
    calls |= {"census": lambda: sampling._own_jobs(job.cluster)}
    calls |= {"admission": admission.admit_due, "overruns": overruns.withdraw_due}

    add_old_jobs(bob.user, job.account, 3)
    before = {name: min(cost(call), cost(call)) for name, call in calls.items()}
    add_old_jobs(bob.user, job.account, OLD_JOBS)
    after = {name: cost(call) for name, call in calls.items()}
    assert [name for name in calls if after[name][0] != before[name][0]] == []
    assert [name for name in calls if after[name][1] - before[name][1] >= OLD_JOBS] == []
