"""Add a submission to a job, take one back, and tell which job folders a job has. Call with the job locked."""

import dataclasses
import posixpath
import secrets
from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from clusters.models import Account
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Request
from jobs import hints
from jobs.models import Job, Submission

# An input above this is sent apart from the job's other files, in a way that can go on after a break.
LARGE_INPUT_BYTES = 8 << 20


def folder_for(account: Account, label: str, token: str) -> str:
    # The token keeps apart the jobs of two portals that use one account.
    return posixpath.join(account.work_root, f"{label}-{token[:12]}")


def add(job: Job, request: Request, automatic: bool = False) -> Submission:
    """The request gets a token and a folder of its own. It is sent once those before it are confirmed gone."""
    token, last = secrets.token_hex(16), job.submissions.last()
    stays = last is not None and last.account_id == job.account_id and not last.folder_removed
    folder = last.folder if last and stays else folder_for(job.account, str(job.pk), token)
    job.submissions.filter(folder=folder).update(tidy_due=None, kept_because="")
    withdraw(job)
    hints.wake(job.account_id)
    row = _row(job, dataclasses.replace(request, token=token, folder=folder), last is not None or _has_cargo(job))
    row.automatic = automatic
    row.save()
    return row


def add_first(jobs: Sequence[Job], request: Request, admitted: bool = True) -> None:
    """For new jobs that have the same account and files."""
    has_cargo, rows = _has_cargo(jobs[0]), []
    for job in jobs:
        token = secrets.token_hex(16)
        folder = folder_for(job.account, str(job.pk), token)
        rows.append(_row(job, dataclasses.replace(request, token=token, folder=folder), has_cargo))
        rows[-1].admitted = admitted
    Submission.objects.bulk_create(rows)
    hints.wake(jobs[0].account_id)


def _has_cargo(job: Job) -> bool:
    large = job.inputs.filter(blob__size__gt=LARGE_INPUT_BYTES)
    return bool(job.start_from or job.git or job.datasets) or large.exists()


def _row(job: Job, request: Request, has_cargo: bool) -> Submission:
    options = dataclasses.asdict(request)
    return Submission(
        job=job,
        account=job.account,
        token=options.pop("token"),
        folder=options.pop("folder"),
        options=options,
        submit_file=SCHEDULERS[job.cluster.scheduler].submit_file(request),
        delivered=not has_cargo,
    )


def withdraw(job: Job, at_once: bool = False) -> None:
    """Take the job from its scheduler, after it has saved unless `at_once`. What was never sent just closes."""
    now, still_open = timezone.now(), job.submissions.filter(closed=False)
    still_open.filter(attempted=False).update(closed=True, settled=now)
    still_open.update(**{"unwanted" if at_once else "leaving": True}, interruption="", due=now)
    for account_id in set(still_open.values_list("account", flat=True)):
        hints.wake(account_id)


def folders(job: Job) -> list[Submission]:
    """For each of the job's folders, the last submission that used it. Oldest first."""
    return list({(row.account_id, row.folder): row for row in job.submissions.all()}.values())


def sharing(submission: Submission) -> QuerySet[Submission]:
    """Those that use its folder, itself among them."""
    return Submission.objects.filter(job=submission.job_id, account=submission.account_id, folder=submission.folder)


def tidy_at(job: Job, moment: datetime, but: Submission | None = None) -> None:
    chosen = [row.pk for row in folders(job) if row != but]
    job.submissions.filter(pk__in=chosen, folder_removed=False).update(tidy_due=moment)
