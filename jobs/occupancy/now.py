"""What is free now: the last census of each cluster, with its age and the typical waits."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import OuterRef, Subquery
from django.utils import timezone

from clusters.models import Cluster, LatestCensus, Pool, PoolSample
from gpuportal.schedulers.census import Counts, Tally
from jobs.occupancy import samples, waits
from jobs.occupancy.waits import Wait

STATES = ("portal", "others", "elsewhere", "free", "offline")


@dataclass(frozen=True)
class Figures:
    """As `Counts`, with None for whatever is not known."""

    gpus: int | None = None
    in_use: int | None = None
    portal: int | None = None
    others: int | None = None
    elsewhere: int | None = None
    free: int | None = None
    offline: int | None = None

    @classmethod
    def of(cls, counts: Counts) -> "Figures":
        return cls(counts.gpus, counts.in_use, **vars(counts))

    @property
    def segments(self) -> list[tuple[str, int, int]]:
        """For a bar: each state that has GPUs, where it begins, and their number."""
        counts = [getattr(self, state) or 0 for state in STATES]
        return [(state, sum(counts[:index]), counts[index]) for index, state in enumerate(STATES) if counts[index]]


@dataclass(frozen=True)
class Row:
    """A pool, or the whole cluster. One for which the scheduler lists no GPU has no figures, though `is_counted`."""

    pool: Pool | None = None
    is_counted: bool = False
    figures: Figures = Figures()
    models: dict[str, Figures] = field(default_factory=dict)
    queued: int | None = None
    wait: Wait | None = None

    @property
    def by_model(self) -> list[tuple[str, Figures]]:
        """In a template, `models.items` would find a model of that name first."""
        return list(self.models.items())


@dataclass(frozen=True)
class ClusterNow:
    cluster: Cluster
    counted: datetime | None
    age_seconds: float | None
    is_stale: bool
    whole: Row
    pools: dict[str, Row]

    @property
    def pool_rows(self) -> list[Row]:
        return list(self.pools.values())


def report(only: Cluster | None = None) -> list[ClusterNow]:
    """In a fixed number of queries."""
    clusters = [only] if only else list(Cluster.objects.all())
    censuses = {row.cluster_id: row for row in LatestCensus.objects.filter(cluster__in=clusters)}
    counted, typical = samples.last_counted(censuses.values()), waits.typical({cluster.pk for cluster in clusters})
    newest = PoolSample.objects.filter(pool=OuterRef("pk")).order_by("-time").values("pk")[:1]
    pools = defaultdict(list)
    for pool in Pool.objects.filter(cluster__in=clusters).select_related("cluster"):
        pools[pool.cluster_id].append(pool)
    # An earlier release took no census, and its samples are all there is until the cluster is next reached.
    uncounted = Pool.objects.filter(cluster__in=clusters, cluster__census=None).annotate(newest=Subquery(newest))
    earlier = {sample.pool_id: sample for sample in PoolSample.objects.filter(pk__in=uncounted.values("newest"))}

    now, found = timezone.now(), []
    for cluster in clusters:
        census, rows = censuses.get(cluster.pk), {}
        for pool in pools[cluster.pk]:
            wait = typical.get((cluster.pk, pool.name))
            if census and (tally := census.pools.get(str(pool.pk))):
                rows[pool.name] = _row(Tally.from_json(tally), pool, wait)
            elif sample := earlier.get(pool.pk):
                rows[pool.name] = Row(pool, True, Figures(sample.gpus, sample.in_use, free=sample.free), wait=wait)
            else:
                rows[pool.name] = Row(pool, wait=wait)
        times = [earlier[pool.pk].time for pool in pools[cluster.pk] if pool.pk in earlier]
        time = counted.get(cluster.pk) or max(times, default=None)
        found.append(
            ClusterNow(
                cluster=cluster,
                counted=time,
                age_seconds=max(0, (now - time).total_seconds()) if time else None,
                is_stale=time is not None and (bool(cluster.unavailable) or samples.is_stale(cluster, time, now)),
                whole=_row(Tally.from_json(census.whole)) if census else Row(),
                pools=rows,
            )
        )
    return found


def _row(tally: Tally, pool: Pool | None = None, wait: Wait | None = None) -> Row:
    models = {model: Figures.of(counts) for model, counts in tally.models.items()}
    return Row(pool, True, Figures.of(tally.counts) if models else Figures(), models, tally.queued, wait)
