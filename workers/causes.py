"""A scheduler's reason for holding or ending a job, in plain words."""

from dataclasses import dataclass

from gpuportal.doctor.findings import Finding
from gpuportal.schedulers.values import Cause
from jobs import findings, shortages, units
from jobs.doctoring import diagnosis, remedies
from jobs.models import Job


@dataclass(frozen=True)
class _Meaning:
    finding: str
    happened: str
    advice: str


def happened(job: Job, cause: Cause | None, said: str) -> str:
    if meaning := _meaning(job, cause):
        return meaning.happened
    return f"A fault of the cluster stopped it.{_quoted(said)}"


def explain(job: Job, cause: Cause | None, said: str, held: bool = False) -> str:
    if meaning := _meaning(job, cause):
        return f"{meaning.happened} {meaning.advice}{_quoted(said)}"
    if held and job.is_trial:
        return f"The scheduler held the trial, so it was taken off the cluster.{_quoted(said)}"
    if held:
        return f"The scheduler holds this job. Resume it, here or elsewhere, or have it released there.{_quoted(said)}"
    return f"The job ended without a result.{_quoted(said)}"


def note(job: Job, cause: Cause | None, said: str) -> None:
    """As the job's finding. Call with the job locked."""
    if meaning := _meaning(job, cause):
        found = [Finding(meaning.finding, True, meaning.happened, said or meaning.happened, meaning.advice)]
    else:
        found = diagnosis.said_by_scheduler(said)
    findings.put(job, findings.SCHEDULER, [remedies.add(job, finding) for finding in found])


def _quoted(said: str) -> str:
    return f" The scheduler says: {said.rstrip('.')}." if said else ""


def _meaning(job: Job, cause: Cause | None) -> _Meaning | None:
    retry = "Try again" if job.is_trial else "Resume it"
    match cause:
        case Cause.MEMORY:
            what = f"It needed more than the {job.memory_mb:,} MB of memory requested."
            advice = f"{retry} with more memory, such as {shortages.more(job.memory_mb):,} MB."
            return _Meaning(shortages.MEMORY, what, advice)
        case Cause.DISK:
            what = f"It needed more than the {job.disk_mb:,} MB of disk requested."
            advice = f"{retry} with more disk, such as {shortages.more(job.disk_mb):,} MB."
            return _Meaning(shortages.DISK, what, advice)
        case Cause.TIME:
            limit = f" of {units.duration(job.minutes * 60)}" if job.minutes and not job.is_trial else ""
            return _Meaning("time-limit", f"It reached its time limit{limit}.", f"{retry} with more time.")
        case Cause.EVICTED:
            what = "It was evicted, and the scheduler did not put it back in the queue."
            return _Meaning("preempted", what, f"{retry} in a pool that does not preempt.")
        case _:
            return None
