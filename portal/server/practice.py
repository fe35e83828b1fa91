"""Enter the practice clusters in the database, as staff would a real one."""

from typing import Any

from django.db import transaction

from clusters.models import Cluster
from gpuportal.practice import layout
from gpuportal.practice.clusters import Access

_POOLS: dict[str, dict[str, Any]] = {
    "gpulab": {
        "title": "GPU Lab",
        "reaches": "The shared GPUs.",
        "risks": "No evictions, but a job must fit its job length.",
        "flags": {"+WantGPULab": True},
        "length_flag": "+GPUJobLength",
    },
    "backfill": {
        "title": "Backfill",
        "reaches": "Research groups' GPUs, while they are idle.",
        "risks": "Evicted when the owners return.",
        "checkpoint_minutes": 4 * 60,
        "flags": {"+is_resumable": True},
    },
    "campus": {
        "title": "Campus pools",
        "reaches": "Other departments' pools.",
        "risks": "Evicted at any time. A job may move 20 GB.",
        "checkpoint_minutes": 8 * 60,
        "flags": {"+WantFlocking": True},
    },
    "ospool": {
        "title": "OSG",
        "reaches": "The Open Science Pool, at other institutions.",
        "risks": "Evicted at any time, on machines of every kind. A job may move 20 GB.",
        "checkpoint_minutes": 8 * 60,
        "flags": {"+WantGlideIn": True},
    },
    "normal": {"title": "normal", "reaches": "Every node.", "risks": "No evictions, but a time limit of 2 days."},
    "preempt": {
        "title": "preempt",
        "reaches": "The same nodes, while they are idle.",
        "risks": "Evicted and requeued when a job in normal needs them.",
    },
}
_GPU_LAB_LENGTHS: list[dict[str, Any]] = [
    {"name": "short", "max_minutes": 12 * 60},
    {"name": "medium", "max_minutes": 24 * 60, "default": True},
    {"name": "long", "max_minutes": 7 * 24 * 60, "max_gpus": 4},
]


@transaction.atomic
def register(access: Access) -> None:
    """The address is set at every start. The rest only once, so that staff's edits stay."""
    place = {"host": access.host, "port": access.port, "host_key": access.host_key, "unavailable": ""}
    if not access.sandboxed:
        place["staff_only"] = True
    login = {"username": access.username, "key_file": str(access.key_file), "work_root": access.work_root}
    for scheduler, shapes in (("htcondor", layout.HTCONDOR_POOLS), ("slurm", layout.SLURM_POOLS)):
        cluster, created = Cluster.objects.update_or_create(
            name=f"practice-{scheduler}",
            defaults=place,
            create_defaults={**place, "scheduler": scheduler, "practice": True, "tick_seconds": 1, "sample_seconds": 3},
        )
        cluster.accounts.update_or_create(owner=None, defaults=login)
        cluster.environments.update_or_create(
            name="default",
            defaults={"python": access.python},
            create_defaults={"python": access.python, "description": "the portal's own Python"},
        )
        if created:
            for position, shape in enumerate(shapes):
                _add_pool(cluster, position, shape)


def withdraw(reason: str) -> None:
    Cluster.objects.filter(practice=True).update(unavailable=reason)


def _add_pool(cluster: Cluster, position: int, shape: layout.PoolShape) -> None:
    on_slurm = cluster.scheduler == Cluster.Scheduler.SLURM
    pool = cluster.pools.create(
        name=shape.name,
        position=position,
        partition=shape.name if on_slurm else "",
        constraint="" if on_slurm else f'PoolName == "{shape.name}"',
        max_gpus=shape.job_gpus,
        max_cpus=shape.job_cpus,
        max_memory_mb=shape.job_memory_mb,
        max_disk_mb=shape.job_disk_mb,
        max_minutes=shape.job_minutes,
        **_POOLS[shape.name],
    )
    if pool.length_flag:
        for length in _GPU_LAB_LENGTHS:
            pool.lengths.create(**length)
