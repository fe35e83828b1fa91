"""All that a trial is judged by, and the form of a judgement."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuportal.runner.trial import attempt, conductor
from jobs import shortages, units
from jobs.models import Job
from jobs.trials.seen import Run, Seen

PASSED, FAILED, NOT_REACHED = "passed", "failed", "not reached"
HUNG_SECONDS = 60


class Finding(NamedTuple):
    result: str
    reason: str
    advice: tuple[str, ...] = ()  # the two lines that would protect the script


@dataclass(frozen=True)
class Evidence:
    job: Job
    seen: Seen
    trouble: str  # why the script or the trial came to a bad end, if one did
    real_minutes: int | None

    @classmethod
    def of(cls, job: Job) -> "Evidence":
        stored = job.trial
        return cls(job, Seen.load(stored.get("seen", {})), stored.get("trouble", ""), stored.get("real_minutes"))

    @property
    def first(self) -> Run:
        return self.seen.runs[0] if self.seen.runs else Run()

    @property
    def second(self) -> Run | None:
        return self.seen.runs[1] if len(self.seen.runs) > 1 else None

    @property
    def is_done(self) -> bool:
        return self.seen.stage == conductor.DONE

    @property
    def lacks_memory(self) -> bool:
        return any(finding["cause"] == shortages.MEMORY for finding in self.job.findings)

    def has_crashed(self, run: Run) -> bool:
        """A script that was killed for its memory is judged by that."""
        return run.ending == attempt.FAILED and not self.lacks_memory

    def unreached(self) -> Finding:
        return Finding(NOT_REACHED, "The trial ended before this." if self.job.outcome else "Not yet.")


def hangs(run: Run) -> bool:
    """For one that was stopped without having trained or saved."""
    return run.ending != attempt.FINISHED and run.idle_seconds >= min(HUNG_SECONDS, max(1, run.seconds / 2))


def hanging(run: Run) -> str:
    return (
        f"It printed nothing and used no CPU in the last {span(run.idle_seconds)} of its {span(run.seconds)}, so it "
        "seems to hang. The log shows how far it got."
    )


def span(seconds: float) -> str:
    if seconds >= 10:
        return units.duration(seconds)
    return f"{seconds:.1f} s" if seconds >= 1 else f"{max(1, round(seconds * 1000))} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def work(run: Run) -> str:
    return counted(run.steps, "step") if run.steps else counted(run.epochs, "epoch")
