"""Pause or cancel a sweep. Staff may do so to anybody's, with a reason for its owner, as for a single job.

If one is cut short, asking again takes the jobs that are left. Each returns how many jobs it changed.
"""

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from clusters import audit
from jobs import actions, notifications, staff
from jobs.attention import interventions
from jobs.models import Job, Sweep
from jobs.states import CANCEL, FINISHED, PAUSE, IllegalMove, State
from jobs.sweeps import unsent
from jobs.sweeps.managing import for_each, jobs_in_words


def cancel(sweep: Sweep, by: AbstractBaseUser, reason: str = "") -> int:
    jobs = sweep.jobs.exclude(state__in=FINISHED)
    if not jobs.exists():
        raise IllegalMove("All of this sweep's jobs have ended, so there is nothing to cancel.")
    return _stop(sweep, jobs, CANCEL, by, reason)


def pause(sweep: Sweep, by: AbstractBaseUser, reason: str = "") -> int:
    jobs = sweep.jobs.exclude(state__in=[*FINISHED, State.PAUSED])
    if not jobs.exists():
        raise IllegalMove("None of this sweep's jobs is under way, so there is nothing to pause.")
    return _stop(sweep, jobs.filter(pause_requested=False).exclude(state=State.SYNCING), PAUSE, by, reason)


def _stop(sweep: Sweep, jobs: QuerySet[Job], action: str, by: AbstractBaseUser, reason: str) -> int:
    jobs = jobs.filter(cancel_requested=False).exclude(outcome__in=FINISHED)
    in_bulk, alone = (unsent.pause, actions.pause) if action == PAUSE else (unsent.cancel, actions.cancel)
    with transaction.atomic():
        order = {} if by.pk == sweep.owner_id else _announce(sweep, jobs, action, by, reason)
        changed = in_bulk(sweep, order)
    # The waiting come first. Otherwise each job that left would let one of them in.
    rest = sorted(jobs.values_list("pk", "state"), key=lambda row: (row[1] != State.WAITING, row[0]))
    changed += for_each((pk for pk, _ in rest), lambda pk: interventions.carry_out(pk, order) if order else alone(pk))
    return len(changed)


def _announce(sweep: Sweep, jobs: QuerySet[Job], action: str, by: AbstractBaseUser, reason: str) -> dict[str, str]:
    """Before any job changes, so that a request that is cut short is audited and told as well."""
    staff.check(by)
    order = interventions.order(by, action, interventions.checked_reason(reason))
    if (first := jobs.order_by("pk").first()) is None:
        raise IllegalMove("This sweep's jobs are already being stopped.")
    count = jobs_in_words(jobs.count())
    audit.record(by, action, sweep.owner, f"{sweep} ({count}): {sweep.name}", order["reason"])
    # A sweep is told the same words only once. With the time, a second stop for the same reason is news too.
    extent = f"{count} of {sweep}, at {timezone.now():%Y-%m-%d %H:%M:%S} UTC"
    notifications.tell_owner(first, f"{Job(intervention=order).staff_note} ({extent})")
    return order
