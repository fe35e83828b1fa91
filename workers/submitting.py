"""Hand new jobs to the scheduler, each at most once."""

import json
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.runner import bundle
from gpuportal.schedulers.errors import ClusterError, Refused
from gpuportal.schedulers.values import Handle
from jobs.models import Job, Submission
from jobs.states import State
from jobs.transitions import move
from workers import records
from workers.link import Link
from workers.pacing import retry_time

BATCH = 20


def waiting(link: Link) -> QuerySet[Submission]:
    return Submission.objects.filter(account=link.lease.account_id, closed=False, scheduler_id="")


def due(link: Link) -> QuerySet[Submission]:
    return waiting(link).filter(due__lte=timezone.now())


def submit_due(link: Link) -> bool:
    batch = list(due(link).select_related("job").order_by("due", "id")[:BATCH])
    # Whatever goes wrong below, these are not tried again at once.
    with link.lease.held():
        Submission.objects.filter(pk__in=[submission.pk for submission in batch]).update(due=retry_time())
    ready: list[Submission] = []
    doubt: Exception | None = None
    for submission in batch:
        try:
            if _prepare(link, submission):
                ready.append(submission)
        except (ClusterError, OSError) as error:
            # The fault may be the cluster's, so stop here. It may be this job's, so the others go first next time.
            with link.changing(submission):
                submission.due = retry_time(1)
            doubt = error
            break
    outcomes = link.scheduler.submit([submission.request for submission in ready])
    for submission, outcome in zip(ready, outcomes, strict=True):
        if isinstance(outcome, Handle):
            _accept(link, submission, outcome)
        elif isinstance(outcome, Refused):
            _give_up(link, submission, str(outcome))
        else:
            doubt = outcome
    if doubt:
        raise doubt
    return True


def _prepare(link: Link, submission: Submission) -> bool:
    """Whether the submission is now staged, marked and still wanted."""
    if submission.attempted:
        return _settle_doubt(link, submission)
    try:
        link.scheduler.stage(submission.request, _files(link, submission.job))
    except (Refused, ValueError, FileNotFoundError) as error:
        _give_up(link, submission, str(error))
        return False
    with link.changing(submission):
        # A cancellation takes the same lock: it comes before this mark and ends the job, or after it and waits.
        submission.attempted = not submission.closed
    return submission.attempted


def _settle_doubt(link: Link, submission: Submission) -> bool:
    found = link.scheduler.find(submission.request)
    if isinstance(found, Handle):
        _accept(link, submission, found)
        return False
    age = found.attempted_seconds_ago
    if age is not None and age < settings.SUBMIT_SETTLE_SECONDS:
        return False
    if submission.unwanted:
        _give_up(link, submission, "")
    return not submission.unwanted


def _files(link: Link, job: Job) -> dict[str, bytes | Path]:
    spec = {
        "format": 1,
        "access": link.scheduler.access,
        **{
            name: getattr(job, name)
            for name in ("entry", "arguments", "seed", "checkpoint_epochs", "checkpoint_minutes")
        },
    }
    inputs = {f"inputs/{file.name}": file.blob.path for file in job.inputs.select_related("blob")}
    return {"spec.json": json.dumps(spec, indent=1).encode(), "gpuportal-runner.pyz": bundle.build(), **inputs}


def _accept(link: Link, submission: Submission, handle: Handle) -> None:
    with link.changing(submission) as job:
        submission.scheduler_id, submission.due = handle.id, timezone.now()
        move(job, State.QUEUED, f"Submitted as {job.cluster.get_scheduler_display()} job {handle.id}.")


def _give_up(link: Link, submission: Submission, reason: str) -> None:
    with link.changing(submission) as job:
        submission.closed = True
        if job.is_finished:
            return
        if job.cancel_requested:
            move(job, State.CANCELLED, "Cancelled before it reached the scheduler.")
        else:
            reason = records.text(reason, 2000)
            move(job, State.FAILED, f"Failed. {reason}", reason)
