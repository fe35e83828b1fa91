"""A scheduler's reason for holding or ending a job, in plain words."""

from dataclasses import dataclass

from gpuportal.schedulers.values import Cause
from jobs import units
from jobs.models import Job


@dataclass(frozen=True)
class _Meaning:
    finding: str
    happened: str
    advice: str


def explain(job: Job, cause: Cause | None, said: str, held: bool = False) -> str:
    quoted = f" The scheduler says: {said.rstrip('.')}." if said else ""
    if meaning := _meaning(job, cause):
        return f"{meaning.happened} {meaning.advice}{' Then cancel this one.' if held else ''}{quoted}"
    if held:
        return f"The scheduler holds this job until someone releases it on the cluster, or you cancel it.{quoted}"
    return f"The job ended without a result.{quoted}"


def findings(job: Job, cause: Cause | None, said: str) -> list[dict[str, object]]:
    if meaning := _meaning(job, cause):
        return [
            {"cause": meaning.finding, "fatal": True, "evidence": said or meaning.happened, "advice": meaning.advice}
        ]
    return []


def _meaning(job: Job, cause: Cause | None) -> _Meaning | None:
    match cause:
        case Cause.MEMORY:
            happened = f"It needed more than the {job.memory_mb:,} MB of memory requested."
            return _Meaning("host-oom", happened, "Run it again with more memory.")
        case Cause.DISK:
            happened = f"It needed more than the {job.disk_mb:,} MB of disk requested."
            return _Meaning("disk-full", happened, "Run it again with more disk.")
        case Cause.TIME:
            limit = f" of {units.duration(job.minutes * 60)}" if job.minutes else ""
            return _Meaning("time-limit", f"It reached its time limit{limit}.", "Run it again with more time.")
        case Cause.EVICTED:
            happened = "It was evicted, and the scheduler did not put it back in the queue."
            return _Meaning("preempted", happened, "Run it again, in a pool that does not preempt.")
        case _:
            return None
