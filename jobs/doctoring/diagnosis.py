"""Decide a job's findings from the doctor's notes. Call with the job locked."""

import dataclasses
from collections.abc import Sequence

from gpuportal.doctor import amounts, reading, slowdown
from gpuportal.doctor.causes import CauseReader
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.running import idleness, overhead, report, requests, stall, suspects
from gpuportal.doctor.running.case import Case
from jobs import findings
from jobs.doctoring import examining, remedies
from jobs.doctoring.examining import Exam
from jobs.models import Job
from jobs.states import State

# The scheduler tells these for certain. The launcher's log also has those of starts that the job has survived.
_SCHEDULERS_OWN = ("preempted", "time-limit")


def while_running(exam: Exam) -> None:
    if exam.job.state != State.RUNNING or exam.job.is_trial:
        return
    with exam.shielded():
        # An error may yet be caught, or end the job in a moment. Once nothing moves, it is why the job hangs.
        hangs = exam.vitals.stillness >= exam.vitals.patience or stall.examine(_case(exam, False))
        named = [finding for finding in exam.reading.named(None) if not finding.fatal or hangs]
        named = [dataclasses.replace(finding, fatal=False) for finding in named]
        _put(exam, named, has_ended=False)


def at_end(job: Job, outcome: State, reason: str) -> None:
    if outcome not in (State.FAILED, State.HELD):
        findings.put(job, findings.SCHEDULER, [])
    with examining.opened(job) as exam, exam.shielded():
        exam.keep_up()
        exam.read_log(to_its_end=True)
        is_failure = outcome in (State.FAILED, State.HELD) and not findings.of(job, findings.SCHEDULER)
        exit_code = 1 if job.exit_code is None else job.exit_code
        named = exam.reading.named(exit_code if is_failure else 0)
        if is_failure and not job.exit_code and not any(finding.fatal for finding in named):
            named = [*said_by_scheduler(reason), *named]
        _put(exam, named, has_ended=True)


def said_by_scheduler(text: str) -> list[Finding]:
    """From its reason for refusing or holding a job."""
    reader = CauseReader()
    reader.feed(text.encode(errors="replace") + b"\n")
    return reader.findings(None)


def _put(exam: Exam, named: Sequence[Finding], has_ended: bool) -> None:
    job, case = exam.job, _case(exam, has_ended)
    named = [finding for finding in named if _is_believed(finding, exam, case)]
    findings.put(job, findings.LOG, [remedies.add(job, finding, exam.vitals) for finding in named])
    if not job.is_trial:
        causes = {finding.cause for finding in named}
        causes |= {idleness.IDLE_GPU} if idleness.CPU_FALLBACK in causes else set()
        symptoms = [finding for finding in _symptoms(exam, case) if finding and finding.cause not in causes]
        findings.put(job, findings.RUNNING, symptoms)


def _is_believed(finding: Finding, exam: Exam, case: Case) -> bool:
    if finding.cause != idleness.CPU_FALLBACK:
        return finding.cause not in _SCHEDULERS_OWN
    job = exam.job
    has_real_gpu = job.gpus and (exam.vitals.gpus or not job.cluster.practice)
    return bool(has_real_gpu) and not idleness.is_gpu_used(case)


def _case(exam: Exam, has_ended: bool) -> Case:
    job = exam.job
    place = ", ".join(f"{name} {count}" for name, count in (("epoch", job.epoch), ("step", job.step)) if count)
    is_last_step = not job.epoch and bool(job.steps) and job.step == job.steps
    return Case(
        exam.vitals,
        job.gpus,
        job.cpus,
        job.memory_mb,
        place=place,
        is_trained=is_last_step or exam.vitals.is_between_calls or job.epochs_done >= (job.epochs or float("inf")),
        has_ended=has_ended,
        has_oom_warning=exam.reading.has_oom_warning,
        standing=[finding.cause for finding in findings.of(job, findings.RUNNING)],
    )


def _symptoms(exam: Exam, case: Case) -> list[Finding | None]:
    stalled = stall.examine(case)
    idle = None if stalled else idleness.examine(case, exam.reading.slow_data())
    return [
        stalled and remedies.add(exam.job, stalled, exam.vitals),
        _nan_loss(exam, case.has_ended),
        _slowdown(exam),
        idle,
        *overhead.examine(case),
        # A script that is starved or stuck would use more if it were well.
        *(each for each in requests.examine(case) if each.cause == requests.NEAR_LIMIT or not (idle or stalled)),
    ]


def _nan_loss(exam: Exam, has_ended: bool) -> Finding | None:
    vitals = exam.vitals
    if reading.is_lost(vitals.nan_reports, has_ended):
        return reading.nan_loss(vitals.nan_since, f"The script has reported no finite loss since {vitals.nan_since}.")
    return exam.reading.nan_loss(has_ended)


def _slowdown(exam: Exam) -> Finding | None:
    job, vitals = exam.job, exam.vitals
    printed = [] if "step" in vitals.watches else exam.reading.episodes()
    for episode in [*printed, *slowdown.episodes(vitals.watches)]:
        suspects.note_storage(vitals, episode)
        found = suspects.of(vitals, episode)
        if finding := suspects.examine(vitals, episode, found):
            exam.row.report = report.write(_facts(job), vitals, episode, found)
            to_blame = [suspect.node for suspect in found if suspect.node]
            return finding if episode.is_over else remedies.add(job, finding, vitals, to_blame)
    return None


def _facts(job: Job) -> dict[str, str]:
    start = job.starts.select_related("submission").last()
    submission = (start and start.submission) or job.submissions.latest()
    each = f"{amounts.counted(job.gpus, 'GPU')}, {amounts.counted(job.cpus, 'CPU')}, {amounts.megabytes(job.memory_mb)}"
    return {
        "Cluster": str(job.cluster),
        f"{job.cluster.get_scheduler_display()} job": submission.scheduler_id,
        "User": job.account.username,
        "Pool": start.pool if start else "",
        "Nodes": start.node if start else "",
        "Requested": each + (f", on each of {job.nodes} nodes" if job.nodes > 1 else ""),
        "Started": amounts.moment(start.began.timestamp()) if start else "",
    }
