"""Each pool's GPUs now, and the GPU-hours that the portal's jobs spent there."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from clusters.models import Pool
from jobs.models import Start


@dataclass(frozen=True)
class PoolReport:
    """The counts are None until the pool has been sampled. Lost hours lie between a last save and an eviction."""

    pool: Pool
    gpus: int | None
    in_use: int | None
    free: int | None
    gpu_hours: float
    lost_gpu_hours: float


def report(days: int = 30) -> list[PoolReport]:
    now = timezone.now()
    since = now - timedelta(days=days)
    spent: dict[tuple[int, str], float] = defaultdict(float)
    lost: dict[tuple[int, str], float] = defaultdict(float)
    starts = Start.objects.filter(Q(ended=None) | Q(ended__gt=since)).values_list(
        "cluster", "pool", "gpus", "began", "last_save", "ended", "evicted"
    )
    for cluster, name, gpus, began, last_save, ended, evicted in starts.iterator():
        spent[cluster, name] += gpus * _hours(max(began, since), ended or now)
        if evicted:
            lost[cluster, name] += gpus * _hours(max(last_save or began, since), ended or now)

    reports = []
    for pool in Pool.objects.select_related("cluster").order_by("cluster", "position", "id"):
        sample = None if pool.cluster.unavailable else pool.samples.order_by("time").last()
        gpus_now, in_use, free = (sample.gpus, sample.in_use, sample.free) if sample else (None, None, None)
        key = (pool.cluster_id, pool.name)
        reports.append(PoolReport(pool, gpus_now, in_use, free, spent[key], lost[key]))
    return reports


def _hours(begin: datetime, end: datetime) -> float:
    return max(0, (end - begin).total_seconds()) / 3600
