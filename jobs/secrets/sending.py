"""What a job's secrets become on their way to the cluster."""

import contextlib
import json

from django.views.decorators.debug import sensitive_variables

from gpuportal.runner.masking import Mask
from gpuportal.runner.secrets import FILE
from jobs.models import Job
from jobs.secrets import vault


def transfers(names: list[str]) -> tuple[str, ...]:
    return (FILE,) if names else ()


@sensitive_variables()
def render(job: Job) -> bytes:
    """Raises `vault.Unavailable`."""
    return json.dumps(vault.read(job.owner_id, job.secrets)).encode()


def versions(job: Job) -> list[tuple[str, str]]:
    """Changes with the values, and tells nothing about them."""
    rows = vault.of(job.owner_id).filter(name__in=job.secrets)
    return sorted((row.name, row.changed.isoformat()) for row in rows)


@sensitive_variables()
def masked(job: Job, output: bytes) -> bytes:
    """For what did not pass through the runner."""
    values: dict[str, str] = {}
    for name in job.secrets:
        with contextlib.suppress(vault.Unavailable):
            values |= vault.read(job.owner_id, [name])
    return Mask(values).over(output)
