"""Most of a large sweep has never left the portal. With no scheduler or file to wait for, those jobs change in bulk.

Each function returns the jobs that it changed.
"""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from jobs.models import Job, Submission, Sweep
from jobs.quotas.ledger import BEHIND_IN_SWEEP
from jobs.states import State
from jobs.transitions import move_all


@transaction.atomic
def cancel(sweep: Sweep, intervention: dict[str, str]) -> list[int]:
    now = timezone.now()
    ids = [
        pk
        for state in (State.WAITING, State.PAUSED)
        for pk in _stop(sweep, state, State.CANCELLED, intervention, cancel_requested=True, finished=now)
    ]
    Submission.objects.filter(job__in=ids).update(closed=True, settled=now, folder_removed=True)
    return ids


@transaction.atomic
def pause(sweep: Sweep, intervention: dict[str, str]) -> list[int]:
    ids = _stop(sweep, State.WAITING, State.PAUSED, intervention)
    Submission.objects.filter(job__in=ids).update(closed=True, settled=timezone.now())
    return ids


@transaction.atomic
def resume(sweep: Sweep) -> list[int]:
    """Each takes up its submission again, whose token no scheduler has seen."""
    path, reason = [State.PAUSED, State.SUBMITTING, State.WAITING], BEHIND_IN_SWEEP
    ids = move_all(of(sweep), path, f"Resumed with its sweep. {reason}", reason, outcome="")
    # The line goes by the submissions' numbers. With their old ones they would pass all that came during the pause.
    old = Submission.objects.filter(job__in=ids)
    rows, now = list(old.order_by("job_id")), timezone.now()
    old.only("pk").delete()
    for row in rows:
        row.pk, row.created, row.closed, row.settled = None, now, False, None
    Submission.objects.bulk_create(rows)
    return ids


@transaction.atomic
def delete(sweep: Sweep) -> None:
    of(sweep).filter(state=State.CANCELLED, submissions__folder_removed=True, examination=None).only("pk").delete()


def of(sweep: Sweep) -> QuerySet[Job]:
    """Those with one submission, which was never admitted."""
    own = Submission.objects.filter(job=OuterRef("pk"))
    earlier = Submission.objects.filter(job=OuterRef("job"), pk__lt=OuterRef("pk"))
    sent = own.filter(Q(admitted=True) | Q(attempted=True))  # after a restore, a waiting one may have been sent
    return Job.objects.filter(~Exists(sent), ~Exists(own.filter(Exists(earlier))), sweep=sweep)


def _stop(sweep: Sweep, state: State, outcome: State, intervention: dict[str, str], **fields: object) -> list[int]:
    """`intervention` is empty when its owner asks."""
    note = Job(intervention=intervention).staff_note
    text = f"{outcome.label} with its sweep, before it was sent. {note}".strip()
    if intervention:
        fields["intervention"] = intervention
    return move_all(of(sweep), [state, State.SYNCING, outcome], text, note, outcome=outcome, **fields)
