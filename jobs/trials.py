"""A short job that trains a few steps, saves and resumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clusters.models import Pool
from gpuportal.schedulers.values import Request
from jobs.intake.placement import Resources
from jobs.models import Job


@dataclass(frozen=True)
class Plan:
    """The job's row keeps what the real job asks for. Only the request is shortened."""

    def shorten(self, request: Request) -> Request:
        return request


def plan(pools: Sequence[Pool], resources: Resources) -> Plan:
    return Plan()


def for_spec(job: Job) -> dict[str, Any] | None:
    return None


def shape(job: Job) -> dict[str, Any] | None:
    return None
