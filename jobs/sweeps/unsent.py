"""Most of a large sweep has never left the portal. With no scheduler, log or file to wait for, those jobs change in bulk.

Each function returns the jobs that it changed.
"""

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from jobs.models import Job, Submission, Sweep
from jobs.quotas.ledger import BEHIND_IN_SWEEP
from jobs.states import State
from jobs.transitions import move_all


@transaction.atomic
def cancel(sweep: Sweep) -> list[int]:
    now, path = timezone.now(), [State.SYNCING, State.CANCELLED]
    fields = {"cancel_requested": True, "outcome": State.CANCELLED, "finished": now}
    text = "Cancelled with its sweep, before it was sent."
    ids = [pk for state in (State.WAITING, State.PAUSED) for pk in move_all(_of(sweep), [state, *path], text, **fields)]
    Submission.objects.filter(job__in=ids).update(closed=True, settled=now, folder_removed=True)
    return ids


@transaction.atomic
def pause(sweep: Sweep) -> list[int]:
    path = [State.WAITING, State.SYNCING, State.PAUSED]
    ids = move_all(_of(sweep), path, "Paused with its sweep, before it was sent.", outcome=State.PAUSED)
    Submission.objects.filter(job__in=ids).update(closed=True, settled=timezone.now())
    return ids


@transaction.atomic
def resume(sweep: Sweep) -> list[int]:
    """Each takes up its submission again, whose token no scheduler has seen."""
    path, reason = [State.PAUSED, State.SUBMITTING, State.WAITING], BEHIND_IN_SWEEP
    ids = move_all(_of(sweep), path, f"Resumed with its sweep. {reason}", reason, outcome="")
    Submission.objects.filter(job__in=ids).update(closed=False, settled=None)
    return ids


@transaction.atomic
def delete(sweep: Sweep) -> None:
    _of(sweep).filter(state=State.CANCELLED, submissions__folder_removed=True, examination=None).only("pk").delete()


def _of(sweep: Sweep) -> QuerySet[Job]:
    """Those with one submission, which was never admitted."""
    own = Submission.objects.filter(job=OuterRef("pk"))
    earlier = Submission.objects.filter(job=OuterRef("job"), pk__lt=OuterRef("pk"))
    return Job.objects.filter(~Exists(own.filter(admitted=True)), ~Exists(own.filter(Exists(earlier))), sweep=sweep)
