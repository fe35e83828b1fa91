"""Each pool's GPUs now, and the GPU-hours that the portal's jobs spent there."""

from dataclasses import dataclass

from django.db.models import OuterRef, Subquery

from clusters.models import Pool, PoolSample
from jobs.hours import sums
from jobs.hours.spans import DAYS, Span
from jobs.hours.sums import Hours
from jobs.models import Start


@dataclass(frozen=True)
class PoolReport:
    """The counts are None until the pool has been sampled. The hours are as `Hours.fields` gives them."""

    pool: Pool
    gpus: int | None
    in_use: int | None
    free: int | None
    gpu_hours: float
    lost_gpu_hours: float
    useful_gpu_hours: float = 0
    idle_gpu_hours: float | None = None
    saved_gpu_hours: float = 0
    unmeasured_gpu_hours: float = 0


def report(days: int = DAYS) -> list[PoolReport]:
    return report_over(Span.last(days))[0]


def report_over(span: Span) -> tuple[list[PoolReport], Hours]:
    """Also the sum of all hours, with those that were spent in none of today's pools."""
    spent = sums.totals(Start.objects.all(), span, "cluster", "pool")
    latest = Subquery(PoolSample.objects.filter(pool=OuterRef("pk")).order_by("-time").values("pk")[:1])
    pools = list(Pool.objects.select_related("cluster").annotate(latest=latest).order_by("cluster", "position", "id"))
    samples = PoolSample.objects.in_bulk([pool.latest for pool in pools if pool.latest])
    reports = []
    for pool in pools:
        sample = None if pool.cluster.unavailable else samples.get(pool.latest)
        counts = (sample.gpus, sample.in_use, sample.free) if sample else (None, None, None)
        reports.append(PoolReport(pool, *counts, **spent.get((pool.cluster_id, pool.name), Hours()).fields()))
    return reports, sum(spent.values(), Hours())
