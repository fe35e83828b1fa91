"""The timeline as a job's page shows it."""

from django.db.models import Case, Count, Max, QuerySet, When

from jobs.models import Event, Job
from jobs.states import State

SHOWN = 40


def lines(job: Job, everything: bool) -> tuple[list[Event], bool]:
    """The events to show, and whether any were left out. A run of checkpoints is one line, to keep the rest in view."""
    # A start's own line says more than "running" does, and syncing usually takes a moment.
    events = job.events.exclude(state__in=[State.RUNNING, State.SYNCING])
    if everything:
        return list(events), False
    others = list(events.exclude(kind=Event.Kind.CHECKPOINT).reverse()[: SHOWN + 1])
    lengths = _runs(events.filter(kind=Event.Kind.CHECKPOINT), others)
    lasts = list(events.filter(pk__in=lengths))
    for last in lasts:
        if lengths[last.pk] > 1:
            last.text = f"{last.text.removesuffix('.')}, and {lengths[last.pk] - 1:,} before it."
    folded = sorted([*others, *lasts], key=lambda event: event.pk)
    return folded[-SHOWN:], len(folded) > SHOWN or sum(lengths.values()) > len(lengths)


def _runs(checkpoints: QuerySet[Event], newest_first: list[Event]) -> dict[int, int]:
    """How many checkpoints lie between one event and the next, by the id of the last of them."""
    after = Case(*(When(pk__gt=event.pk, then=index) for index, event in enumerate(newest_first)), default=-1)
    runs = checkpoints.order_by().values(after=after).annotate(last=Max("pk"), length=Count("pk"))
    return dict(runs.values_list("last", "length"))
