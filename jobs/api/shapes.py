"""The JSON that the routes answer with. Fields may be added, and are never removed or renamed."""

from typing import Any

from django.http import Http404

from gpuportal.schedulers.site_options import SiteOptions
from jobs import prepared, protection, trials
from jobs.groups.privacy import Veil
from jobs.intake.importing import Imported
from jobs.listings import File
from jobs.models import Artifact, Event, Job, Start, Submission

_JOB = (
    *("id", "name", "state", "reason", "exit_code", "cancel_requested", "findings", "warnings", "created", "finished"),
    *("epoch", "epochs", "step", "steps", "seconds_left", "metrics", "checkpoint_epoch"),
    *("entry", "arguments", "code_hash", "seed", "environment", "pools", "job_length"),
    *("gpus", "cpus", "memory_mb", "disk_mb", "minutes", "checkpoint_epochs", "checkpoint_minutes"),
    *("pause_requested", "keep_checkpoints", "sync_checkpoints", "outputs", "command", "variables"),
    *("nodes", "secrets", "step_seconds"),
)
_SUBMISSIONS = prepared.Query(
    lambda ids: Submission.objects.filter(job__in=prepared.members(ids)).only(
        "job", "scheduler_id", "node", "folder", "closed", "automatic", "requeues"
    )
)


def job(row: Job) -> dict[str, Any]:
    if not (shaped := jobs([row])):
        raise Http404(f"Job {row.pk} has just been deleted.")
    return shaped[0]


def jobs(rows: list[Job]) -> list[dict[str, Any]]:
    """Without any that has been deleted since it was read."""
    last = {submission.job_id: submission for submission in _SUBMISSIONS.rows([row.pk for row in rows])}
    return [_job(row, last[row.pk]) for row in rows if row.pk in last]


def _job(row: Job, last: Submission) -> dict[str, Any]:
    verdict = protection.of(row)
    row = Veil(row, every_account=False).job()
    return {
        **_pick(row, *_JOB),
        **vars(SiteOptions(**row.site_options)),
        "checkpoint_step": None if row.checkpoint_epoch is None else row.checkpoint_step,
        "memory_budget": row.budget,
        "forecast": row.forecast or None,
        "protection": verdict and {**verdict.protection.event_fields(), "source": verdict.source},
        "git": row.git or None,
        "datasets": [dataset["name"] for dataset in row.datasets],
        "trial": trials.shape(row),
        "cluster": row.cluster.name,
        "owner": row.owner.get_username(),
        "group": row.group and row.group.name,
        "sweep": row.sweep_id,
        "starts": row.start_count,
        "scheduler_id": last.scheduler_id or None,
        "node": last.node or None,
        "folder": None if row.is_foreign else last.folder,
        "start_from": row.start_from or None,
        "intervention": row.intervention or None,
        "needs_portal": last.needs_portal,
        "connection_problem": None if row.is_finished else row.account.problem or None,
    }


def imported(found: Imported) -> dict[str, Any]:
    return _pick(found, "fields", "ignored", "notes")


def artifact(row: Artifact) -> dict[str, Any]:
    return {**_pick(row, "name", "kind", "size", "sha256", "created", "pinned"), **_saved(row)}


def checkpoint(row: Artifact) -> dict[str, Any]:
    return {**_pick(row, "name", "size", "round", "created", "pinned"), **_saved(row), "synced": row.is_ready}


def _saved(row: Artifact) -> dict[str, Any]:
    return {"epoch": row.epoch, "step": None if row.epoch is None else row.step, "holds": row.holds}


def file(listed: File, copy: Artifact | None) -> dict[str, Any]:
    return {**_pick(listed, "path", "size", "modified"), "copy": copy and file_copy(copy)}


def file_copy(row: Artifact) -> dict[str, Any]:
    state = "ready" if row.is_ready else "fetching" if row.stage in Artifact.UNDER_WAY else "failed"
    return {**_pick(row, "name", "created"), "state": state, "problem": row.problem or None}


def submission(row: Submission) -> dict[str, Any]:
    return {
        **_pick(row, "token", "folder", "automatic", "ended", "folder_removed"),
        "cluster": row.account.cluster.name,
        "scheduler_id": row.scheduler_id or None,
        "folder_kept_because": row.kept_because or None,
        **(dict.fromkeys(["token", "folder", "folder_kept_because"]) if row.job.is_foreign else {}),
    }


def event(row: Event) -> dict[str, Any]:
    return {**_pick(row, "time", "kind", "text"), "state": row.state or None}


def start(row: Start) -> dict[str, Any]:
    names = ("number", "node", "pool", "gpus", "gpu_models", "python", "packages", "began", "ended", "evicted")
    return {**_pick(row, *names), "cluster": row.cluster and row.cluster.name}


def _pick(row: object, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}
