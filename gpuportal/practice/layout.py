"""The pretend hardware. The schedulers' configuration is written from these figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoolShape:
    """A pool's GPUs in all, and the most that one job can get there. None means no limit."""

    name: str
    gpus: int
    job_gpus: int
    job_cpus: int
    job_memory_mb: int
    job_disk_mb: int | None
    job_minutes: int | None


# Each is one partitionable slot, so one job can take all of it.
HTCONDOR_POOLS = (
    PoolShape("gpulab", gpus=4, job_gpus=4, job_cpus=16, job_memory_mb=32768, job_disk_mb=102400, job_minutes=None),
    PoolShape("backfill", gpus=2, job_gpus=2, job_cpus=8, job_memory_mb=16384, job_disk_mb=51200, job_minutes=None),
    PoolShape("campus", gpus=1, job_gpus=1, job_cpus=4, job_memory_mb=8192, job_disk_mb=25600, job_minutes=None),
    PoolShape("ospool", gpus=1, job_gpus=1, job_cpus=4, job_memory_mb=8192, job_disk_mb=25600, job_minutes=None),
)

SLURM_NODES = ("n1", "n2")

# Both partitions hold both nodes, and a job's limits are those of one node.
SLURM_POOLS = (
    PoolShape("normal", gpus=4, job_gpus=2, job_cpus=16, job_memory_mb=32768, job_disk_mb=None, job_minutes=2880),
    PoolShape("preempt", gpus=4, job_gpus=2, job_cpus=16, job_memory_mb=32768, job_disk_mb=None, job_minutes=2880),
)
