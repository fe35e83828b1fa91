"""A trial's report: a verdict, then each check."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from gpuportal.runner.trial import conductor
from jobs.models import Job
from jobs.states import State
from jobs.trials import node_checks, script_checks
from jobs.trials.evidence import FAILED, NOT_REACHED, PASSED, Evidence

PENDING, INCOMPLETE, CANCELLED = "pending", "incomplete", "cancelled"

_CHECKS = (
    ("environment", "Environment", node_checks.environment),
    ("gpu", "GPU", node_checks.gpu),
    ("training", "Training", script_checks.training),
    ("save", "Save", script_checks.save),
    ("resume", "Resume", script_checks.resume),
    ("memory", "Memory", node_checks.memory),
    ("time", "Whole run", node_checks.time),
)
_HEADLINES = {
    PENDING: ("The trial is under way", ""),
    PASSED: ("The trial passed", "success"),
    INCOMPLETE: ("Nothing failed, but the trial is incomplete", "warning"),
    FAILED: ("The trial failed", "error"),
    CANCELLED: ("The trial was cancelled", ""),
}
_DOING = {
    conductor.TRAINING: "The script has started, and is to train a few steps.",
    conductor.SAVING: "The script has been warned as before an eviction, and is to save.",
    conductor.RESUMING: "The script has been started again, and is to resume.",
    conductor.DONE: "It is finishing.",
}
_WAITING = "Once it has a node, the script trains a few steps, is stopped, saves, and resumes."


@dataclass(frozen=True)
class Check:
    name: str
    title: str
    result: str
    reason: str


@dataclass(frozen=True)
class Report:
    verdict: str
    summary: str
    checks: list[Check]
    advice: tuple[str, ...]

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict][0]

    @property
    def tone(self) -> str:
        """The class of its note."""
        return _HEADLINES[self.verdict][1]


def report(job: Job) -> Report | None:
    return _report(Evidence.of(job)) if job.is_trial else None


def conclude(job: Job, trouble: str) -> tuple[State, str]:
    """The state in which a trial comes to rest, and why. Call with the job locked."""
    job.trial, job.outcome = {**job.trial, "trouble": trouble}, State.FAILED
    found = _report(Evidence.of(job))
    return (State.FAILED, found.summary) if found.verdict == FAILED else (State.SUCCEEDED, "")


def shape(job: Job) -> dict[str, Any] | None:
    if (found := report(job)) is None:
        return None
    return {**dataclasses.asdict(found), "figures": _figures(Evidence.of(job)), "real_job": job.trial.get("real_job")}


def _report(evidence: Evidence) -> Report:
    findings = {name: judge(evidence) for name, _, judge in _CHECKS}
    checks = [Check(name, title, findings[name].result, findings[name].reason) for name, title, _ in _CHECKS]
    advice = next((finding.advice for finding in findings.values() if finding.advice), ())
    return Report(*_verdict(evidence, checks), checks, advice)


def _verdict(evidence: Evidence, checks: list[Check]) -> tuple[str, str]:
    job = evidence.job
    if not job.outcome:
        return PENDING, _DOING.get(evidence.seen.stage, _WAITING) if job.state == State.RUNNING else _WAITING
    if job.outcome == State.CANCELLED:
        return CANCELLED, job.reason or "The checks show how far it got."
    if failed := next((check for check in checks if check.result == FAILED), None):
        return FAILED, failed.reason
    if evidence.trouble or not evidence.is_done:
        return FAILED, evidence.trouble or "It ended without its report. See the log."
    if missed := [check for check in checks if check.name in ("save", "resume") and check.result == NOT_REACHED]:
        return INCOMPLETE, missed[0].reason
    return PASSED, "The script ran, saved and resumed."


def _figures(evidence: Evidence) -> dict[str, float | None]:
    run, save = evidence.first, evidence.seen.save
    return {
        "step_seconds": run.step_seconds,
        "epoch_seconds": run.epoch_seconds,
        "epochs": run.all_epochs,
        "checkpoint_bytes": save.size if save else None,
        "save_seconds": save.seconds if save else None,
        "peak_memory_bytes": evidence.seen.peak_bytes or None,
    }
