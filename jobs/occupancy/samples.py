"""Store a census, and tell how old the last one is."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from clusters.leases import Lease
from clusters.models import Cluster, LatestCensus, Pool, PoolSample
from gpuportal.schedulers.census import Census, Tally
from jobs import hints

MISSED_COUNTS = 3  # after which the last is stale
LEAST_STALE_SECONDS = 60
# An unchanged count is written this seldom. It bounds how much older the counts seem after Redis was lost.
CONFIRM = timedelta(minutes=15)


def last_counted(rows: Iterable[LatestCensus]) -> dict[int, datetime]:
    """By the cluster's id."""
    stored = {row.cluster_id: row.time for row in rows}
    hinted = hints.counted(stored)
    return {pk: max(time, hinted.get(pk, time)) for pk, time in stored.items()}


def is_stale(cluster: Cluster, counted: datetime, now: datetime) -> bool:
    return (now - counted).total_seconds() > max(MISSED_COUNTS * cluster.sample_seconds, LEAST_STALE_SECONDS)


def store(lease: Lease, cluster: Cluster, pools: Sequence[Pool], census: Census) -> None:
    now = timezone.now()
    fields = {"whole": census.whole.to_json(), "pools": {str(p.pk): census.pools[p.name].to_json() for p in pools}}
    before = LatestCensus.objects.filter(cluster=cluster).first()
    counted = last_counted([before])[cluster.pk] if before else None
    broke_off = counted if counted and is_stale(cluster, counted, now) else None
    is_same = before is not None and (before.whole, before.pools) == (fields["whole"], fields["pools"])
    if broke_off or not (before and is_same and now - before.time < CONFIRM):
        with lease.held():
            LatestCensus.objects.update_or_create(cluster=cluster, defaults={"time": now, **fields})
            remaining = set(cluster.pools.values_list("pk", flat=True))  # staff may have deleted one meanwhile
            for pool in pools:
                if pool.pk in remaining:
                    _add_sample(pool, census.pools[pool.name], now, broke_off)
    hints.note_count(cluster.pk, now)


def _add_sample(pool: Pool, tally: Tally, now: datetime, broke_off: datetime | None) -> None:
    last = pool.samples.order_by("time").last()
    if last is None and not tally.models:
        return
    counts = tally.counts
    fields: dict[str, Any] = {name: getattr(counts, name) for name in PoolSample.COUNTS} | {"queued": tally.queued}
    if last and broke_off and last.until is None:
        pool.samples.filter(pk=last.pk).update(until=max(last.time, broke_off))
    if not last or broke_off or any(getattr(last, name) != value for name, value in fields.items()):
        pool.samples.create(time=now, **fields)
