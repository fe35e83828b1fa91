"""How a job comes to rest once no scheduler has it: through syncing, and only with its files here."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from jobs import checkpoints, submissions, trials
from jobs.doctoring import diagnosis
from jobs.models import Artifact, Job
from jobs.states import CANCEL, PAUSE, State
from jobs.transitions import move

MODEL = "model.tar.gz"


def end(job: Job, outcome: State, reason: str = "") -> None:
    """Call with the job locked. A cancellation overrules any other outcome, and a trial's report decides its own."""
    if job.cancel_requested:
        outcome, reason = State.CANCELLED, ""
    if job.is_trial and outcome != State.CANCELLED:
        outcome, reason = trials.conclude(job, reason)
    diagnosis.at_end(job, outcome, reason)
    if (job.intervention.get("action"), outcome) in ((PAUSE, State.PAUSED), (CANCEL, State.CANCELLED)):
        reason = job.staff_note
    job.outcome, job.reason = outcome, reason
    if job.state != State.SYNCING:
        move(job, State.SYNCING, "Fetching its last files.", reason)
    finish_if_synced(job)


def end_if_left(job: Job) -> None:
    """Carry out a cancellation or a pause, once every submission has had its say."""
    if (job.cancel_requested or job.pause_requested) and not job.submissions.filter(settled=None).exists():
        end(job, State.PAUSED)


def finish_if_synced(job: Job) -> None:
    if job.state != State.SYNCING:
        return
    checkpoints.want(checkpoints.newest_chain(job))
    if not job.artifacts.filter(stage__in=Artifact.UNDER_WAY).exists():
        finish(job)


def finish(job: Job) -> None:
    outcome, reason = State(job.outcome), job.reason
    needs_model = outcome == State.SUCCEEDED and not job.is_trial
    if needs_model and (model := job.artifacts.get(name=MODEL)).stage != Artifact.Stage.READY:
        outcome, reason = State.FAILED, f"The script finished, but its model could not be fetched. {model.problem}"
    text = reason if reason.startswith(f"{outcome.label} ") else f"{outcome.label}. {reason}".strip()
    move(job, outcome, text, reason)
    if job.is_finished:
        submissions.tidy_at(job, timezone.now() + timedelta(seconds=settings.KEEP_FOLDER_SECONDS))
