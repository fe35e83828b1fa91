"""Open and close the record of a start."""

from datetime import datetime

from django.utils import timezone

from jobs import logs, prepared
from jobs.models import Event, Start, Submission
from jobs.transitions import record

_IN_FOLDER = prepared.Query(lambda submission, folder: Start.objects.filter(submission=submission, folder=folder))


def find_or_open(submission: Submission, folder: str, time: datetime | None = None) -> Start:
    if start := _IN_FOLDER.first(submission.pk, folder):
        start.submission = submission
        return start
    job = submission.job
    time = max(time or timezone.now(), job.created)
    evict_all(submission)
    job.start_count += 1
    return submission.starts.create(
        job=job,
        owner_id=job.owner_id,
        group_id=job.group_id,
        cluster_id=submission.account.cluster_id,
        number=job.start_count,
        folder=folder,
        pool=only_pool(submission),
        gpus=submission.request.gpus * submission.request.nodes,
        began=time,
        last_seen=time,
    )


def only_pool(submission: Submission) -> str:
    """Empty if its job has several, or has since moved to another account, whose pools it then names."""
    job = submission.job
    return str(job.pools[0]) if len(job.pools) == 1 and job.account_id == submission.account_id else ""


def head_log(submission: Submission, start: Start) -> None:
    if start.number > 1:
        logs.append_heading(submission.job, f"start {start.number}" + (f" on {start.node}" if start.node else ""))


def interrupt(submission: Submission, start: Start, time: datetime, timed_out: bool = False) -> None:
    """Its last words can come after the scheduler has shown it gone, and then correct what was assumed."""
    job, was_assumed = submission.job, start.ended is not None
    if was_assumed and not start.evicted:
        return
    start.ended, start.evicted = (
        time,
        not timed_out and (was_assumed or not (submission.unwanted or submission.leaving)),
    )
    start.save()
    submission.times_due = timezone.now()
    if was_assumed:
        if start.evicted:
            return
        job.events.filter(kind=Event.Kind.EVICTION, text__startswith=f"Start {start.number} was").delete()
    during = f" in epoch {job.epoch}" if job.epoch and start.epoch_began else ""
    if start.evicted:
        record(job, Event.Kind.EVICTION, f"Start {start.number} was evicted{during}.", time)
    elif not submission.unwanted:
        why = ", just before its time limit" if timed_out else ""
        record(job, Event.Kind.STOP, f"Start {start.number} stopped{during}{why}.", time)


def evict_all(submission: Submission) -> None:
    """A start that had no warning leaves no last words, so it is taken to have ended when it was last heard."""
    _ask_scheduler(submission)
    for start in submission.starts.filter(ended=None):
        interrupt(submission, start, start.last_seen)


def close_all(submission: Submission) -> None:
    _ask_scheduler(submission)
    for start in submission.starts.filter(ended=None):
        start.ended = start.last_seen
        start.save()


def _ask_scheduler(submission: Submission) -> None:
    """A start that ran unheard has now been heard, or has ended. If it has, `timing` enters it again."""
    submission.unheard_starts.filter(ended=None).delete()
    submission.times_due = timezone.now()
