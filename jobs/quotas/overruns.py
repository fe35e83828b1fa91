"""Take jobs off their clusters once their GPU-hours are used up. They wait, and then go on from their checkpoints."""

import contextlib

from jobs import admission, protection, submissions
from jobs.models import Job, Quota
from jobs.quotas import use
from jobs.quotas.ledger import Ledger
from jobs.states import State
from jobs.transitions import locked, move


def withdraw_due() -> None:
    if not Quota.objects.exclude(gpu_hours=None).exists():
        return
    ledger = Ledger()
    reasons = {claim.job: reason for claim in use.places().values() if (reason := ledger.lack_of_hours(claim))}
    for seen in filter(_may_leave, Job.objects.filter(pk__in=reasons).select_related("account")):
        with contextlib.suppress(Job.DoesNotExist), locked(seen.pk) as job:
            if _may_leave(job):
                _withdraw(job, reasons[job.pk])


def _may_leave(job: Job) -> bool:
    """A job that could not resume keeps its node, since all of its work would be lost. So does a trial."""
    if job.is_trial or not job.can_pause or job.state not in (State.QUEUED, State.RUNNING):
        return False
    verdict = protection.of(job)
    return job.state == State.QUEUED or not (verdict and verdict.is_unprotected)


def _withdraw(job: Job, reason: str) -> None:
    last = job.submissions.latest()
    leaves = "saves and leaves its node" if job.state == State.RUNNING else "leaves the queue"
    # As an automatic one, it is called off if the script finishes on its way out.
    following = submissions.add(job, last.request, automatic=True)
    following.requeues = not last.needs_portal
    following.save()
    move(job, State.SUBMITTING, f"The GPU-hours are used up, so it {leaves}.")
    admission.wait(job, reason)
