"""Decide what the end of a submission means. Only a result file can make a job a success, once its model verifies."""

import contextlib
import re
import signal

from django.conf import settings
from django.utils import timezone

from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.values import Cause
from jobs import endings, logs
from jobs.models import Artifact, Job, Start, Submission
from jobs.secrets.sending import masked
from jobs.states import State
from workers import causes, continuing, records, starts, trials
from workers.link import Link
from workers.pacing import older_than

KILLED = 128 + signal.SIGKILL
TAIL_BYTES = 8192
_EXCEPTION = re.compile(r"^[\w.]{0,200}(?:Error|Exception|Interrupt)\b.*", re.MULTILINE)


def by_result(submission: Submission, start: Start, data: bytes) -> None:
    job = submission.job
    try:
        result = records.result(data)
    except records.Unreadable as error:
        if settle(submission):
            endings.end(job, State.FAILED, f"The job's result file cannot be used: {error}.")
        return
    start.ended, start.evicted = result.time or start.last_seen, False
    start.save()
    if result.is_success:
        continuing.call_off(submission)
    if not settle(submission):
        return
    job.exit_code = result.exit_code
    if job.is_trial:
        _end_trial(submission, result)
    else:
        _end_job(submission, start, result)


def _end_job(submission: Submission, start: Start, result: records.Result) -> None:
    job = submission.job
    if result.outputs:
        _expect(start, Artifact.Kind.OUTPUTS, f"outputs-{start.number}.tar.gz", "outputs.tar.gz", result.outputs)
    if result.model and result.is_success:
        _expect(start, Artifact.Kind.MODEL, endings.MODEL, endings.MODEL, result.model)
        endings.end(job, State.SUCCEEDED)
    elif result.exit_code == KILLED and submission.end_cause == Cause.MEMORY.value:
        _stop(submission, State.HELD)
    elif result.error or result.exit_code != 0:
        endings.end(job, State.FAILED, result.error or _describe_exit(job, result.exit_code))
    else:
        endings.end(job, State.FAILED, f"The script finished, but the job left no {endings.MODEL}.")


def _end_trial(submission: Submission, result: records.Result) -> None:
    """It has no model. Its report decides whether it has succeeded."""
    job = submission.job
    if result.exit_code == KILLED and submission.end_cause == Cause.MEMORY.value:
        _stop(submission, State.FAILED)
    elif result.error or result.exit_code != 0:
        endings.end(job, State.FAILED, result.error or _describe_exit(job, result.exit_code, trials.last_printed(job)))
    else:
        endings.end(job, State.SUCCEEDED)


def lack_is_certain(link: Link, submission: Submission) -> bool:
    """Whether the lack of a result can be believed. A shared file system can be slow to show one, or be away."""
    assert submission.ended
    if submission.unwanted:
        return True
    if _promised_a_result(submission) and not older_than(submission.ended, settings.RESULT_SETTLE_SECONDS):
        return False
    return older_than(submission.ended, settings.MISSING_SECONDS) or link.sees(submission)


def launcher_log(link: Link, submission: Submission) -> bytes:
    if not (submission.unwanted or submission.leaving):
        with contextlib.suppress(Refused):
            return link.folders.read(submission.folder, "launcher.log", 1 << 16, tail=True) or b""
    return b""


def by_scheduler(submission: Submission, launcher_log: bytes) -> None:
    """The scheduler's job is gone for good, and has left no result."""
    job, cause = submission.job, Cause(submission.end_cause)
    if launcher_log.strip():
        logs.append_heading(job, "what the launcher and the scheduler printed")
        logs.append(job, masked(job, launcher_log))
    if cause is Cause.EVICTED:
        starts.evict_all(submission)
    if not settle(submission):
        return
    if job.cancel_requested or job.pause_requested:
        endings.end_if_left(job)
    elif cause is Cause.CANCELLED and submission.restored and not job.is_trial:
        endings.end(job, State.PAUSED, "It left the cluster after the portal's backup was made, perhaps for a pause.")
    elif cause is Cause.CANCELLED:
        endings.end(job, State.CANCELLED, "It was removed on the cluster, not through the portal.")
    elif cause in (Cause.MEMORY, Cause.DISK):
        _stop(submission, State.HELD)
    elif cause is Cause.EXITED and not submission.starts.exists() and (submission.exit_code or 0) < 128:
        reason = f"The environment “{job.environment}” could not be started, so the script did not run. See the log."
        if job.is_trial:
            job.trial["unstarted"] = True
        endings.end(job, State.FAILED, reason)
    elif cause is Cause.OTHER or _promised_a_result(submission):
        _stop(submission, State.FAILED)
    else:
        continuing.go_on(submission, cause, submission.end_reason)


def settle(submission: Submission) -> bool:
    """Stop following it. Returns whether it is for this submission to say what becomes of the job."""
    if submission.settled:  # its owner has stopped waiting for it
        return False
    starts.close_all(submission)
    submission.settled, submission.interruption = timezone.now(), ""
    submission.closed |= submission.ended is not None
    submission.save()
    submission.artifacts.filter(stage=Artifact.Stage.PENDING).update(due=timezone.now())  # they come now or never
    if submission.job.submissions.latest() == submission:
        return True
    endings.end_if_left(submission.job)
    return False


def _promised_a_result(submission: Submission) -> bool:
    return submission.end_cause == Cause.EXITED.value and submission.exit_code in (0, 1)


def _stop(submission: Submission, outcome: State) -> None:
    job, cause = submission.job, Cause(submission.end_cause)
    causes.note(job, cause, submission.end_reason)
    endings.end(job, outcome, causes.explain(job, cause, submission.end_reason))


def _expect(start: Start, kind: Artifact.Kind, name: str, file: str, checksum: records.Checksum) -> None:
    """A job that was resumed may have announced a model before, which never came."""
    assert start.job and start.submission
    start.job.artifacts.filter(name=name).delete()
    start.job.artifacts.create(
        submission=start.submission,
        kind=kind,
        name=name,
        source=f"{start.folder}/{file}",
        size=checksum.size,
        sha256=checksum.sha256,
    )


def _describe_exit(job: Job, exit_code: int, printed: int = TAIL_BYTES) -> str:
    if exit_code - 128 in set(signal.Signals):
        killed = signal.Signals(exit_code - 128)
        hint = " That often means too little memory." if killed == signal.SIGKILL else ""
        return f"The script was ended by {killed.name} (exit code {exit_code}).{hint}"
    tail = logs.view(job, max(0, job.log_size - min(printed, TAIL_BYTES)))
    text = (tail.lines + tail.pending).strip()
    exited = f"The script exited with code {exit_code}"
    if raised := _EXCEPTION.findall(text):
        return f"{exited}: {records.text(raised[-1], 500)}"
    return f"{exited}. Its last line: {text.splitlines()[-1][:500]}" if text else f"{exited}."
