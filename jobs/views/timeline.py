"""The timeline as a job's page shows it."""

import bisect
import itertools

from django.db.models import QuerySet

from jobs import prepared
from jobs.models import Event, Job
from jobs.states import State

SHOWN = 40


def _events(job_id: int) -> QuerySet[Event]:
    # A start's own line says more than "running" does, and syncing usually takes a moment.
    return Event.objects.filter(job=job_id).exclude(state__in=[State.RUNNING, State.SYNCING])


_OTHERS = prepared.Query(lambda job: _events(job).exclude(kind=Event.Kind.CHECKPOINT).reverse()[: SHOWN + 1])
_CHECKPOINTS = prepared.Query(lambda job: _events(job).filter(kind=Event.Kind.CHECKPOINT).values_list("pk"))
_CHOSEN = prepared.Query(lambda ids: Event.objects.filter(pk__in=prepared.members(ids)).order_by())


def lines(job: Job, everything: bool) -> tuple[list[Event], bool]:
    """The events to show, and whether any were left out. A run of checkpoints is one line, to keep the rest in view."""
    if everything:
        return list(_events(job.pk)), False
    others = _OTHERS.rows(job.pk)
    lengths = _runs([pk for (pk,) in _CHECKPOINTS.tuples(job.pk)], [event.pk for event in reversed(others)])
    lasts = _CHOSEN.rows(lengths) if lengths else []
    for last in lasts:
        if lengths[last.pk] > 1:
            last.text = f"{last.text.removesuffix('.')}, and {lengths[last.pk] - 1:,} before it."
    folded = sorted([*others, *lasts], key=lambda event: event.pk)
    return folded[-SHOWN:], len(folded) > SHOWN or sum(lengths.values()) > len(lengths)


def _runs(checkpoints: list[int], others: list[int]) -> dict[int, int]:
    """How many checkpoints lie between one event and the next, by the id of the last of them."""
    edges = [0, *(bisect.bisect(checkpoints, pk) for pk in others), len(checkpoints)]
    return {checkpoints[end - 1]: end - first for first, end in itertools.pairwise(edges) if end > first}
