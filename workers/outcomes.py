"""Decide how a job ends. Only a result file can make it a success, and only once its model has verified."""

import contextlib
import re
import signal

from django.conf import settings

from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.values import Cause
from jobs import logs
from jobs.models import Artifact, Job, Start, Submission
from jobs.states import State
from jobs.transitions import move
from workers import causes, records, starts
from workers.link import Link
from workers.pacing import older_than

MODEL = "model.tar.gz"
_EXCEPTION = re.compile(r"^[\w.]{0,200}(?:Error|Exception|Interrupt)\b.*", re.MULTILINE)


def by_result(submission: Submission, start: Start, data: bytes) -> None:
    job = submission.job
    try:
        result = records.result(data)
    except records.Unreadable as error:
        _decide(submission, State.FAILED, f"The job's result file cannot be used: {error}.")
        return
    start.ended, start.evicted = result.time or start.last_seen, False
    start.save()
    job.exit_code = result.exit_code
    if result.error or result.exit_code != 0:
        _decide(submission, State.FAILED, result.error or _describe_exit(job, result.exit_code))
    elif result.model is None:
        _decide(submission, State.FAILED, f"The script finished, but the job left no {MODEL}.")
    else:
        job.artifacts.create(
            submission=submission,
            kind=Artifact.Kind.MODEL,
            name=MODEL,
            source=f"{start.folder}/{MODEL}",
            size=result.model.size,
            sha256=result.model.sha256,
        )
        _decide(submission, State.SUCCEEDED, "")


def is_settled(link: Link, submission: Submission) -> bool:
    """Whether the lack of a result can be believed. A shared file system can be slow to show one, or be away."""
    assert submission.ended
    if submission.unwanted:
        return True
    promised = submission.end_cause == Cause.EXITED.value and submission.exit_code in (0, 1)
    if promised and not older_than(submission.ended, settings.RESULT_SETTLE_SECONDS):
        return False
    return older_than(submission.ended, settings.MISSING_SECONDS) or link.sees(submission)


def launcher_log(link: Link, submission: Submission) -> bytes:
    if not submission.unwanted:
        with contextlib.suppress(Refused):
            return link.folders.read(submission.folder, "launcher.log", 1 << 16, tail=True) or b""
    return b""


def by_scheduler(submission: Submission, launcher_log: bytes) -> None:
    """The scheduler's job is gone for good, and has left no result."""
    job, cause = submission.job, Cause(submission.end_cause)
    if launcher_log.strip():
        logs.append_heading(job, "what the launcher and the scheduler printed")
        logs.append(job, launcher_log)
    if cause is Cause.CANCELLED or job.cancel_requested:
        _decide(submission, State.CANCELLED, "It was removed on the cluster, not through the portal.")
    elif cause is Cause.EXITED and job.start_count == 0:
        reason = f"The environment “{job.environment}” could not be started, so the script never ran. See the log."
        _decide(submission, State.FAILED, reason)
    else:
        job.findings = causes.findings(job, cause, submission.end_reason)
        _decide(submission, State.FAILED, causes.explain(job, cause, submission.end_reason))


def finish_if_synced(job: Job) -> None:
    if job.state != State.SYNCING or job.artifacts.filter(stage__in=Artifact.UNDER_WAY).exists():
        return
    outcome, reason = State(job.outcome), job.reason
    if outcome == State.SUCCEEDED and (model := job.artifacts.get(name=MODEL)).stage != Artifact.Stage.READY:
        outcome, reason = State.FAILED, f"The script finished, but its model could not be fetched. {model.problem}"
    move(job, outcome, f"{outcome.label}. {reason}".strip(), reason)


def _decide(submission: Submission, outcome: State, reason: str) -> None:
    job = submission.job
    if job.cancel_requested:
        outcome, reason = State.CANCELLED, ""
    if outcome == State.SUCCEEDED:
        job.findings = []
    starts.close_all(submission)
    submission.closed, submission.interruption = submission.ended is not None, ""
    job.outcome = outcome
    move(job, State.SYNCING, "Ended on the cluster. Fetching its files.", reason)
    finish_if_synced(job)


def _describe_exit(job: Job, exit_code: int) -> str:
    if exit_code - 128 in set(signal.Signals):
        killed = signal.Signals(exit_code - 128)
        hint = " That often means too little memory." if killed == signal.SIGKILL else ""
        return f"The script was ended by {killed.name} (exit code {exit_code}).{hint}"
    tail = logs.view(job, max(0, job.log_size - 8192))
    text = (tail.lines + tail.pending).strip()
    exited = f"The script exited with code {exit_code}"
    if raised := _EXCEPTION.findall(text):
        return f"{exited}: {records.text(raised[-1], 500)}"
    return f"{exited}. Its last line: {text.splitlines()[-1][:500]}" if text else f"{exited}."
