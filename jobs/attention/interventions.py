"""Staff pause or cancel anybody's job, with a reason for its owner."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from clusters import audit
from jobs import actions, notifications, staff
from jobs.api.refusal import Refusal
from jobs.models import Event, Job
from jobs.states import IllegalMove
from jobs.transitions import locked, record

PAUSE, CANCEL = "pause", "cancel"
LONGEST_REASON = 1000


def intervene(actor: Any, action: str, number: str, reason: str) -> Job:
    """The request, the owner's notice and the audit's entry are stored together or not at all."""
    staff.check(actor)
    job_id, reason = _checked(number, reason)
    if not Job.objects.filter(pk=job_id).exists():
        raise Refusal(404, f"There is no job {job_id}. It may have been deleted.")
    with transaction.atomic():
        with locked(job_id) as job:
            if job.is_cancelling or (action == PAUSE and job.is_pausing):
                raise IllegalMove(f"This job is already {actions.situation(job)}.")
            time = timezone.now().isoformat(timespec="seconds")
            job.intervention = {"action": action, "by": actor.get_username(), "reason": reason, "time": time}
            record(job, Event.Kind.REQUEST, job.staff_note)
        (actions.pause if action == PAUSE else actions.cancel)(job_id)
        audit.record(actor, action, job.owner, job.name, reason, job_id)
        notifications.tell_owner(job, job.staff_note)
    job.refresh_from_db()
    return job


def _checked(number: str, reason: str) -> tuple[int, str]:
    number, reason = number.strip().lstrip("#"), " ".join(reason.replace("\0", " ").split())
    errors = {}
    if not number.isdecimal() or len(number) > 18:
        errors["job"] = ["Give the job's number."]
    if not any(sign.isprintable() and not sign.isspace() for sign in reason):
        errors["reason"] = ["Say why. The job's owner will read it."]
    elif len(reason) > LONGEST_REASON:
        errors["reason"] = [f"Keep it to {LONGEST_REASON:,} characters. This has {len(reason):,}."]
    if errors:
        raise Refusal.of_fields(errors)
    return int(number), reason
