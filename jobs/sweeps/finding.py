"""The sweeps that a user may see or change, and how their jobs stand."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.core.exceptions import PermissionDenied
from django.db.models import Count, Q, QuerySet
from django.http import Http404

from jobs import queries, staff
from jobs.api.refusal import Refusal
from jobs.models import Job, Sweep
from jobs.queries import Viewer
from jobs.states import FINISHED, State


class NotOwner(Refusal, PermissionDenied):
    """A 403, both on a page and in the API."""

    def __init__(self, sweep: Sweep, user: Viewer) -> None:
        advice = " Staff can pause or cancel it, with a reason." if staff.includes(user) else ""
        super().__init__(403, f"Only the owner of {sweep}, {sweep.owner}, can do this.{advice}")


@dataclass(frozen=True)
class Standing:
    """`states` counts the jobs, in the order in which a job passes through them, and `groups` those that are shared."""

    sweep: Sweep
    states: dict[str, int]
    groups: dict[str, int]

    @property
    def group(self) -> str | None:
        """The one with which all of them are shared."""
        return next((name for name, count in self.groups.items() if count == self.count), None)

    @property
    def count(self) -> int:
        return sum(self.states.values())

    @property
    def done(self) -> int:
        return self._among(*FINISHED)

    @property
    def is_finished(self) -> bool:
        return self.done == self.count

    @property
    def can_pause(self) -> bool:
        return self.count > self._among(*FINISHED, State.PAUSED, State.SYNCING)

    @property
    def stopped(self) -> int:
        """Those that "resume the failed" takes."""
        return self._among(State.FAILED, State.HELD)

    def _among(self, *states: str) -> int:
        return sum(self.states.get(state, 0) for state in states)


def visible_to(user: Viewer) -> QuerySet[Sweep]:
    shared = queries.visible_to(user).exclude(owner=user.pk).filter(sweep__isnull=False)
    return Sweep.objects.filter(Q(owner=user.pk) | Q(pk__in=shared.values("sweep"))).select_related("owner")


def get(user: Viewer, sweep_id: int) -> Sweep:
    """Staff reach any by its number, so that they can stop it."""
    sweeps = Sweep.objects.select_related("owner") if staff.includes(user) else visible_to(user)
    if sweep := sweeps.filter(pk=sweep_id).first():
        return sweep
    raise Http404(f"You have no sweep {sweep_id}.")


def asked_for(user: Viewer, number: str) -> Sweep | None:
    """By a query's parameter, which may be empty."""
    if number and not (number.isdecimal() and len(number) < 19):
        raise Http404("A sweep is named by its number.")
    return get(user, int(number)) if number else None


def owned(user: Viewer, sweep_id: int) -> Sweep:
    sweep = get(user, sweep_id)
    if sweep.owner_id != user.pk:
        raise NotOwner(sweep, user)
    return sweep


def stoppable(user: Viewer, sweep_id: int) -> Sweep:
    return (get if staff.includes(user) else owned)(user, sweep_id)


def unfinished_of_all(user: Viewer) -> QuerySet[Sweep]:
    """For staff to find one that should be stopped."""
    if not staff.includes(user):
        raise PermissionDenied("Only staff see everyone's sweeps.")
    unfinished = Job.objects.filter(state__in=set(State.values) - FINISHED)
    return Sweep.objects.filter(pk__in=unfinished.values("sweep")).select_related("owner")


def counted(user: Viewer, sweeps: Sequence[Sweep]) -> QuerySet[Job]:
    """The jobs whose numbers and states the user is told."""
    return (Job.objects.all() if staff.includes(user) else queries.visible_to(user)).filter(sweep__in=sweeps)


def standings(user: Viewer, sweeps: Sequence[Sweep]) -> list[Standing]:
    states: dict[int, Counter[str]] = defaultdict(Counter)
    groups: dict[int, Counter[str]] = defaultdict(Counter)
    rows = counted(user, sweeps).order_by("group__name").values_list("sweep", "state", "group__name")
    for sweep_id, state, group, count in rows.annotate(Count("pk")):
        states[sweep_id][state] += count
        groups[sweep_id].update({group: count} if group else {})
    return [
        Standing(
            sweep,
            {state: states[sweep.pk][state] for state in State.values if state in states[sweep.pk]},
            dict(groups[sweep.pk]),
        )
        for sweep in sweeps
    ]
