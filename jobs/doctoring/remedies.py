"""The changes that can be made for a finding, given the job and its cluster."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from clusters.models import Cluster
from gpuportal.doctor import amounts, slowdown
from gpuportal.doctor.findings import Finding, Remedy
from gpuportal.doctor.running import requests, stall
from gpuportal.doctor.running.vitals import Vitals
from gpuportal.runner import protection
from gpuportal.schedulers import avoiding
from gpuportal.schedulers.site_options import SiteOptions
from jobs import shortages, units
from jobs.models import Job

_OF_A_NODE = (slowdown.CAUSE, stall.CAUSE, "gpu-busy", "gpu-hardware", "nccl-timeout", "cuda-mismatch", "glibc-too-old")
_OF_NEIGHBOURS = (slowdown.CAUSE, "gpu-busy")


def add(job: Job, finding: Finding, vitals: Vitals | None = None, nodes: Sequence[str] = ()) -> Finding:
    """`nodes` are those to blame, if not all of the last start's."""
    offered = () if job.is_trial else tuple(_offered(job, finding.cause, vitals, nodes))
    return dataclasses.replace(finding, remedies=(*finding.remedies, *offered))


def _offered(job: Job, cause: str, vitals: Vitals | None, nodes: Sequence[str]) -> Iterator[Remedy]:
    is_slurm = job.cluster.scheduler == Cluster.Scheduler.SLURM
    if cause == shortages.MEMORY:
        yield requests.with_memory(shortages.more(job.memory_mb))
    elif cause == shortages.DISK and not is_slurm:  # there the script writes to the user's quota
        disk = shortages.more(job.disk_mb)
        yield Remedy(f"Resume with {amounts.megabytes(disk)} of disk", {"disk_mb": disk})
    elif cause == "time-limit" and job.minutes:
        yield Remedy(f"Resume with {units.duration(120 * job.minutes)}", {"minutes": 2 * job.minutes, "job_length": ""})
    elif cause == "gpu-oom":
        yield from _for_gpu_memory(job, vitals)
    if cause in _OF_A_NODE:
        names = list(dict.fromkeys(nodes)) or _last_nodes(job, vitals)
        if names and (changes := avoiding.avoid(job.cluster.scheduler, SiteOptions(**job.site_options), names)):
            yield Remedy("Resume on another node" if len(names) == 1 else "Resume on other nodes", changes)
    if cause in _OF_NEIGHBOURS and is_slurm and not job.site_options.get("exclusive"):
        yield Remedy(f"Resume with the node{'s' * (job.nodes > 1)} to yourself", {"exclusive": "true"})


def _for_gpu_memory(job: Job, vitals: Vitals | None) -> Iterator[Remedy]:
    if not job.memory_budget and protection.KERAS in (job.protection.get("method"), job.forecast.get("method")):
        yield Remedy("Resume with a memory budget", {"memory_budget": "auto"})
    if vitals and (sizes := [gpu.latest.total_mb for _, gpu in vitals.gpus if gpu.latest.total_mb]):
        more = 1024 * math.ceil(1.1 * min(sizes) / 1024)
        yield Remedy("Resume on a larger GPU", {"gpu_memory_mb": more, "gpu_model": ""})


def _last_nodes(job: Job, vitals: Vitals | None) -> list[str]:
    if vitals and len(vitals.nodes) == job.nodes:
        return [node.name for node in vitals.nodes]
    start = job.starts.last()
    return start.node.split(", ") if start and start.node else []
