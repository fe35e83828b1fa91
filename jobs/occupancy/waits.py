"""How long the portal's own jobs have lately waited in each pool."""

import statistics
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone

from jobs.models import Event, Start
from jobs.states import State

DAYS = 7
FEWEST_STARTS = 5
MOST_STARTS = 100  # of one pool
LOOKED_AT = 10_000  # the newest starts of all pools together, so that a busy week costs no more


@dataclass(frozen=True)
class Wait:
    """The median over so many starts."""

    seconds: float
    starts: int


def typical(cluster_ids: Collection[int]) -> dict[tuple[int, str], Wait]:
    """By cluster id and pool name, for the pools that have enough starts.

    A wait runs from when the scheduler took a submission until its first start. So time under a quota or spent sending
    files is no part of it, and neither are restarts, which schedulers delay on purpose.
    """
    since = timezone.now() - timedelta(days=DAYS)
    starts = Start.objects.filter(began__gte=since, gpus__gt=0).order_by("-began")
    recent = defaultdict(list)
    for pk, *place in starts.values_list("pk", "cluster", "pool")[:LOOKED_AT]:
        recent[tuple(place)].append(pk)
    chosen = [pk for place, pks in recent.items() if place[0] in cluster_ids for pk in sorted(pks)[-MOST_STARTS:]]
    earlier = Start.objects.filter(submission=OuterRef("submission"), number__lt=OuterRef("number"))
    queued = Event.objects.filter(job=OuterRef("job"), state=State.QUEUED, time__gte=OuterRef("submission__created"))
    firsts = (
        Start.objects.filter(~Q(Exists(earlier)), pk__in=chosen)
        .annotate(queued=Subquery(queued.values("time")[:1]))
        .order_by()
    )
    waits = defaultdict(list)
    for cluster_id, pool, began, entered in firsts.values_list("cluster", "pool", "began", "queued"):
        if entered:
            waits[cluster_id, pool].append(max(0, (began - entered).total_seconds()))  # two clocks
    return {key: Wait(statistics.median(each), len(each)) for key, each in waits.items() if len(each) >= FEWEST_STARTS}
