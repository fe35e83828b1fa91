"""The JSON that the routes answer with. Fields may be added, and are never removed or renamed."""

from typing import Any

from jobs.models import Artifact, Event, Job, Start

_JOB = (
    *("id", "name", "state", "reason", "exit_code", "cancel_requested", "findings", "warnings", "created", "finished"),
    *("epoch", "epochs", "step", "steps", "seconds_left", "metrics", "checkpoint_epoch"),
    *("entry", "arguments", "code_hash", "seed", "environment", "pools", "job_length"),
    *("gpus", "cpus", "memory_mb", "disk_mb", "minutes", "checkpoint_epochs", "checkpoint_minutes"),
)


def job(row: Job) -> dict[str, Any]:
    *_, submission = row.submissions.all()  # not latest(), which would pass over a list's prefetched rows
    return {
        **_pick(row, *_JOB),
        "cluster": row.cluster.name,
        "starts": row.start_count,
        "scheduler_id": submission.scheduler_id or None,
        "node": submission.node or None,
        "folder": submission.folder,
        "connection_problem": None if row.is_finished else row.account.problem or None,
    }


def artifact(row: Artifact) -> dict[str, Any]:
    return _pick(row, "name", "kind", "size", "sha256", "epoch", "created")


def event(row: Event) -> dict[str, Any]:
    return {**_pick(row, "time", "kind", "text"), "state": row.state or None}


def start(row: Start) -> dict[str, Any]:
    return _pick(row, "number", "node", "pool", "gpus", "gpu_models", "python", "packages", "began", "ended", "evicted")


def _pick(row: object, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}
