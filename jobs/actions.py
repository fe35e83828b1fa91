"""What an owner can do to a job. Each is recorded here and carried out by a worker."""

import shutil

from django.core.files.storage import default_storage
from django.utils import timezone

from jobs import hints
from jobs.models import Event, FolderRemoval, Submission
from jobs.states import IllegalMove, State
from jobs.transitions import locked, move, record


def cancel(job_id: int) -> None:
    with locked(job_id) as job:
        if job.is_cancelling:
            return
        if not job.can_cancel:
            raise IllegalMove(f"This job has already ended ({job.outcome}), so there is nothing to cancel.")
        job.cancel_requested = True
        submission = job.submissions.latest()
        submission.unwanted, submission.interruption, submission.due = True, "", timezone.now()
        if submission.attempted:
            record(job, Event.Kind.REQUEST, "Cancellation requested.")
        else:
            submission.closed = True
            move(job, State.CANCELLED, "Cancelled before it reached the cluster.")
        submission.save()
        hints.wake(job.account_id)


def interrupt(job_id: int, hard: bool = False) -> None:
    with locked(job_id) as job:
        if not job.can_interrupt:
            now = "being cancelled" if job.is_cancelling else job.state
            raise IllegalMove(f"Only a running job can be evicted, and this one is {now}.")
        submission = job.submissions.latest()
        if submission.interruption:
            raise IllegalMove("An eviction has already been requested. Wait for it to happen.")
        submission.interruption = Submission.Interruption.HARD if hard else Submission.Interruption.WARNED
        submission.save()
        record(job, Event.Kind.REQUEST, f"Eviction requested{', without warning' if hard else ''}, as a rehearsal.")
        hints.wake(job.account_id)


def delete(job_id: int) -> None:
    """Remove a finished job with its files, here and on the cluster."""
    with locked(job_id) as job:
        if not job.is_finished:
            advice = "Cancel it first." if job.can_cancel else "Wait for it to finish."
            raise IllegalMove(f"This job is still {job.state}. {advice}")
        for submission in job.submissions.all():
            FolderRemoval.objects.create(
                account_id=submission.account_id,
                token=submission.token,
                folder=submission.folder,
                scheduler_id="" if submission.closed else submission.scheduler_id,
            )
            hints.wake(submission.account_id)
        stored = list(job.artifacts.exclude(file="").values_list("file", flat=True))
        folder = job.data_folder
        job.starts.update(packages={})
        job.delete()
    for name in stored:
        default_storage.delete(name)
    shutil.rmtree(folder, ignore_errors=True)
