"""What a trial asks of the scheduler and of the runner."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clusters.models import Pool
from gpuportal.runner.protection import NONE, OWN
from gpuportal.schedulers.values import Flags, Request
from jobs import protection
from jobs.intake.placement import Resources
from jobs.models import Job

MINUTES = 20
MOST_STARTS = 3  # a scheduler puts an evicted trial back in its queue, and it begins again


@dataclass(frozen=True)
class Plan:
    """The job's row keeps what the real job asks for. Only the request is shortened."""

    minutes: int
    lengths: Flags

    def shorten(self, request: Request) -> Request:
        flags = {name: self.lengths.get(name.lower(), value) for name, value in request.flags.items()}
        return dataclasses.replace(request, minutes=self.minutes, nodes=1, flags=flags)


def plan(pools: Sequence[Pool], resources: Resources) -> Plan:
    limits, lengths = [MINUTES, resources.minutes], {}
    for pool in pools:
        fitting = (each for each in pool.lengths.all() if each.max_gpus is None or each.max_gpus >= resources.gpus)
        shortest = next(fitting, None)
        limits += [pool.max_minutes, shortest.max_minutes if shortest else None]
        if shortest and pool.length_flag:
            lengths[pool.length_flag.lower()] = shortest.name
    return Plan(min(filter(None, limits)), lengths)


def for_spec(job: Job) -> dict[str, Any]:
    """The fields that differ from those of a real job."""
    if not job.is_trial:
        return {}
    return {"trial": {"seconds": MINUTES * 60, "expected": expected(job)}, "most_idle_starts": MOST_STARTS}


def expected(job: Job) -> str:
    """Whether the script is likely to save itself, or to have no training that the runner can follow."""
    forecast = protection.read(job.forecast)
    if forecast is None:
        return ""
    return OWN if forecast.method == OWN else NONE if forecast.level == NONE and not forecast.method else ""


def real_minutes(job: Job) -> int | None:
    """How long a start of the real job may run, in the strictest of its pools. None if no limit is known."""
    if job.minutes:
        return job.minutes
    limits = []
    for pool in job.cluster.pools.filter(name__in=job.pools).prefetch_related("lengths"):
        # The one that is named, else the default, else the shortest.
        lengths = sorted(pool.lengths.all(), key=lambda length: (length.name != job.job_length, not length.default))
        limits += [pool.max_minutes, lengths[0].max_minutes if lengths else None]
    return min(filter(None, limits), default=None)
