"""Staff pause or cancel anybody's job, with a reason for its owner."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from clusters import audit
from clusters.models import Account
from jobs import actions, notifications, staff
from jobs.api.refusal import Refusal
from jobs.models import Event, Job
from jobs.states import PAUSE, IllegalMove
from jobs.transitions import locked, record

LONGEST_REASON = 1000


def intervene(actor: Any, action: str, number: str, reason: str) -> Job:
    """The request, the owner's notice and the audit's entry are stored together or not at all."""
    staff.check(actor)
    job_id, reason = _checked(number, reason)
    if not Job.objects.filter(pk=job_id).exists():
        raise Refusal(404, f"There is no job {job_id}. It may have been deleted.")
    with transaction.atomic():
        job = carry_out(job_id, order(actor, action, reason))
        audit.record(actor, action, job.owner, job.name, reason, job_id)
        notifications.tell_owner(job, job.staff_note)
    job.refresh_from_db()
    return job


def order(actor: Any, action: str, reason: str) -> dict[str, str]:
    """What a job keeps as its `intervention`."""
    time = timezone.now().isoformat(timespec="seconds")
    return {"action": action, "by": actor.get_username(), "reason": reason, "time": time}


@transaction.atomic
def carry_out(job_id: int, intervention: dict[str, str]) -> Job:
    is_pause = intervention["action"] == PAUSE
    with locked(job_id) as job:
        is_given_up = not is_pause and _is_out_of_reach(job)
        if (job.is_cancelling and not is_given_up) or (is_pause and job.is_pausing):
            raise IllegalMove(f"This job is already {actions.situation(job)}.")
        job.intervention = intervention
        record(job, Event.Kind.REQUEST, job.staff_note)
    if not job.is_cancelling:
        (actions.pause if is_pause else actions.cancel)(job_id)
    if is_given_up and Job.objects.get(pk=job_id).can_abandon:
        actions.abandon(job_id)
    return job


def _is_out_of_reach(job: Job) -> bool:
    """Its end may never be heard of, and until then it takes up its group's limits."""
    state = job.account.state
    return state == Account.State.REMOVED or (job.is_cancelling and state != Account.State.CONNECTED)


def checked_reason(reason: str) -> str:
    reason = " ".join(reason.replace("\0", " ").split())
    if not any(sign.isprintable() and not sign.isspace() for sign in reason):
        raise Refusal.of_fields({"reason": ["Say why. The job's owner will read it."]})
    if len(reason) > LONGEST_REASON:
        raise Refusal.of_fields({"reason": [f"Keep it to {LONGEST_REASON:,} characters. This has {len(reason):,}."]})
    return reason


def _checked(number: str, reason: str) -> tuple[int, str]:
    number = number.strip().lstrip("#")
    errors = {} if number.isdecimal() and len(number) <= 18 else {"job": ["Give the job's number."]}
    try:
        reason = checked_reason(reason)
    except Refusal as refusal:
        errors |= refusal.errors
    if errors:
        raise Refusal.of_fields(errors)
    return int(number), reason
