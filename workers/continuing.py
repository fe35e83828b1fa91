"""Submit a job again where its scheduler will not requeue it, for as long as it gets anywhere."""

from django.conf import settings
from django.utils import timezone

from gpuportal.schedulers.values import Cause
from jobs import admission, endings, protection, submissions
from jobs.models import Job, Submission
from jobs.states import State
from jobs.transitions import move
from workers import causes, starts
from workers.pacing import retry_time


def go_on(submission: Submission, cause: Cause, said: str) -> None:
    """Call with the job locked."""
    job = submission.job
    happened = causes.happened(job, cause, said)
    submission.save()
    if job.is_trial:
        give_up(submission, cause, said, f"{happened} A trial is not submitted again by itself: run it once more.")
    elif (idle := _idle_starts(job)) >= settings.MAX_IDLE_STARTS:
        verdict = protection.of(job)
        remedy = "a protected script" if verdict and verdict.is_unprotected else "a shorter checkpoint interval"
        reason = (
            f"It was started {idle} times in a row without progress: none saved a checkpoint. The last time: "
            f"{happened} Resume it with {remedy}, more time or another pool."
        )
        give_up(submission, cause, said, reason)
    else:
        following = submissions.add(job, submission.request, automatic=True)
        if idle > 1:
            following.due = retry_time(idle)
            following.save()
        move(job, State.SUBMITTING, f"{happened} The portal is submitting it again.")
        admission.keep_place(job)
        submission.refresh_from_db()
        submission.job = job


def give_up(submission: Submission, cause: Cause, said: str, reason: str) -> None:
    """Take the job from its scheduler, and fail it. Call with the job locked."""
    job = submission.job
    submission.save()
    causes.note(job, cause, said)
    submissions.withdraw(job, at_once=job.is_trial)  # a trial has nothing to save
    starts.close_all(submission)
    job.submissions.filter(settled=None).update(settled=timezone.now())
    endings.end(job, State.FAILED, reason)
    submission.refresh_from_db()
    submission.job = job


def call_off(submission: Submission) -> None:
    """It has succeeded after all, so what the portal added to continue it is not needed. That was never sent."""
    later = submission.job.submissions.filter(pk__gt=submission.pk)
    if not submission.settled and not later.filter(automatic=False).exists():
        later.delete()


def _idle_starts(job: Job) -> int:
    """Since its last checkpoint or its owner's last resume. A submission that never began counts as one."""
    idle = 0
    for submission in job.submissions.reverse()[: settings.MAX_IDLE_STARTS]:
        for last_save in submission.starts.reverse().values_list("last_save", flat=True) or [None]:
            if last_save:
                return idle
            idle += 1
        if not submission.automatic:
            break
    return idle
