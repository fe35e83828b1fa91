"""Each pool's GPUs now, and the GPU-hours that the portal's jobs spent there."""

from dataclasses import dataclass

from django.db.models import Q

from clusters.models import Pool
from jobs.hours import sums
from jobs.hours.spans import DAYS, Span
from jobs.hours.sums import Hours
from jobs.occupancy import now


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
    age_seconds: float | None = None
    stale: bool = False


def report(days: int = DAYS) -> list[PoolReport]:
    return report_over(Span.last(days))[0]


def report_over(span: Span) -> tuple[list[PoolReport], Hours]:
    """Also the sum of all hours, with those that were spent in none of today's pools."""
    spent = sums.totals(Q(), span, "cluster", "pool")
    reports = []
    for each in now.report():
        age = None if each.age_seconds is None else round(each.age_seconds, 1)
        for name, row in each.pools.items():
            assert row.pool
            figures = now.Figures() if each.cluster.unavailable else row.figures
            counts = (figures.gpus, figures.in_use, figures.free)
            hours = spent.get((each.cluster.pk, name), Hours()).fields()
            reports.append(PoolReport(row.pool, *counts, **hours, age_seconds=age, stale=each.is_stale))
    return reports, sum(spent.values(), Hours())
