"""Each pool's occupancy over time, from its samples and from the hours that old ones are rolled up into."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, OuterRef, Subquery, Sum
from django.utils import timezone

from clusters.models import LatestCensus, Pool, PoolHour, PoolSample
from jobs.occupancy import samples

HOUR, DAY = 3600, 86400
KEPT_WHOLE = timedelta(days=2)  # longer than any range whose steps are under an hour
BATCH = 2000

# For each count, the seconds that it is averaged over.
_WEIGHTS = {
    **dict.fromkeys(("gpus", "in_use", "free"), "seconds"),
    **dict.fromkeys(("portal", "elsewhere", "offline"), "detailed_seconds"),
    "queued": "queue_seconds",
}
COUNTS = tuple(_WEIGHTS)
_SUMS = (*COUNTS, *dict.fromkeys(_WEIGHTS.values()))
_SAMPLE = ("pk", "pool", "time", "until", *COUNTS)

Sums = dict[int, dict[str, float]]  # by the number of the step since 1970


@dataclass(frozen=True)
class Range:
    label: str
    step: int
    steps: int


RANGES = {
    "hour": Range("Hour", 15, 240),
    "day": Range("Day", 300, 288),
    "week": Range("Week", HOUR, 168),
    "month": Range("30 days", 3 * HOUR, 240),
    "quarter": Range("90 days", 8 * HOUR, 270),
    "year": Range("Year", DAY, 365),
}


@dataclass(frozen=True)
class History:
    """`times` are the steps' beginnings. A count is its mean over the sampled part of each step, or None."""

    times: list[int]
    pools: dict[Pool, dict[str, list[float | None]]]


def over(chosen: Range) -> History:
    """Only the pools that have anything to show."""
    last = int(timezone.now().timestamp()) // chosen.step
    numbers = range(last - chosen.steps + 1, last + 1)
    begin = numbers[0] * chosen.step
    moment = datetime.fromtimestamp(begin, UTC)
    pools = Pool.objects.select_related("cluster").order_by("cluster", "position", "id")
    sums: dict[int, Sums] = defaultdict(_no_sums)

    if chosen.step >= HOUR:
        hours = PoolHour.objects.filter(pool__in=pools.values("pk"), hour__gte=begin // HOUR)
        steps = hours.annotate(number=F("hour") / (chosen.step // HOUR)).values_list("pool", "number")
        for pool_id, number, *totals in steps.annotate(*(Sum(name) for name in _SUMS)):
            sums[pool_id][number].update(zip(_SUMS, totals, strict=True))

    before = PoolSample.objects.filter(pool=OuterRef("pk"), time__lt=moment).order_by("-time").values("pk")[:1]
    under_way = PoolSample.objects.filter(pk__in=pools.annotate(first=Subquery(before)).values("first"))
    within = PoolSample.objects.filter(pool__in=pools.values("pk"), time__gte=moment).order_by("pool", "time")
    by_pool = defaultdict(list)
    for sample in itertools.chain(under_way.values(*_SAMPLE), within.values(*_SAMPLE)):
        by_pool[sample["pool"]].append(sample)
    counted = samples.last_counted(LatestCensus.objects.only("cluster", "time"))

    found = {}
    for pool in pools:
        for sample, since, until in _spans(by_pool[pool.pk], counted.get(pool.cluster_id)):
            _add(sums[pool.pk], sample, max(since, begin), until, chosen.step)
        if any(number in sums[pool.pk] for number in numbers):
            found[pool] = {name: [_mean(sums[pool.pk].get(number), name) for number in numbers] for name in COUNTS}
    return History([number * chosen.step for number in numbers], found)


def roll_up() -> None:
    """Replace the samples that ended a while ago by hours. Each pool keeps its newest."""
    cutoff = timezone.now() - KEPT_WHOLE
    for pool_id in Pool.objects.values_list("pk", flat=True):
        old = PoolSample.objects.filter(pool=pool_id, time__lte=cutoff).order_by("time")
        while old[1:2].exists():
            with transaction.atomic():
                # Two workers may be at it, and a sample must be added only once.
                list(Pool.objects.filter(pk=pool_id).select_for_update(no_key=True))
                _fold(pool_id, list(old.values(*_SAMPLE)[:BATCH]))


def _fold(pool_id: int, batch: list[Any]) -> None:
    """The last of the batch only tells when the one before it ended."""
    sums = _no_sums()
    for sample, since, until in _spans(batch, None):
        _add(sums, sample, since, until, HOUR)
    if sums:
        begun = PoolHour.objects.filter(pool=pool_id, hour__range=(min(sums), max(sums)))
        for row in begun.values("hour", *_SUMS):
            for name in _SUMS:
                sums[row["hour"]][name] += row[name]
        begun.delete()
        PoolHour.objects.bulk_create(PoolHour(pool_id=pool_id, hour=hour, **each) for hour, each in sums.items())
    PoolSample.objects.filter(pk__in=[sample["pk"] for sample in batch[:-1]]).delete()


def _spans(ordered: list[Any], end: datetime | None) -> Iterator[tuple[Any, float, float]]:
    """Each sample with the time for which it held. The last holds until `end`, and is left out without one."""
    ends: Iterable[datetime | None] = [*(sample["time"] for sample in ordered[1:]), end]
    for sample, following in zip(ordered, ends, strict=False):
        if following and sample["gpus"]:  # a pool with no GPU listed was not seen
            since = sample["time"].timestamp()
            until = min(following, sample["until"] or following).timestamp()
            yield sample, since, max(until, since + 0.001)  # a lone count is worth showing


def _add(sums: Sums, sample: Any, since: float, until: float, step: int) -> None:
    known = {name: sample[name] for name in COUNTS if sample[name] is not None}
    known |= {_WEIGHTS[name]: 1 for name in known}
    for number in range(int(since // step), math.ceil(until / step)) if until > since else ():
        seconds, into = min(until, (number + 1) * step) - max(since, number * step), sums[number]
        for name, count in known.items():
            into[name] += count * seconds


def _no_sums() -> Sums:
    return defaultdict(lambda: dict.fromkeys(_SUMS, 0.0))


def _mean(sums: dict[str, float] | None, name: str) -> float | None:
    return round(sums[name] / sums[_WEIGHTS[name]], 2) if sums and sums[_WEIGHTS[name]] else None
