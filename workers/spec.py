"""Write spec.json, which tells the runner what to run. docs/job-folder.md lists its fields."""

import hashlib
import json

from django.conf import settings

from jobs import endings, trials
from jobs.models import Job, OriginFile, Submission
from jobs.secrets import sending
from workers import datasets

_AS_THEY_ARE = (
    *("entry", "interpreter", "command", "arguments", "variables", "seed", "outputs"),
    *("checkpoint_epochs", "checkpoint_minutes", "keep_checkpoints", "nodes", "secrets"),
)


def render(submission: Submission, access: str) -> bytes:
    job = submission.job
    fields = {
        "format": 1,
        "access": access,
        **{name: getattr(job, name) for name in _AS_THEY_ARE},
        "commit": job.git.get("commit", ""),
        "code": _code(job),
        "identity": f"{job.pk}-{job.created.timestamp():.0f}",
        "first_start": submission.first_start,
        "most_idle_starts": settings.MAX_IDLE_STARTS,
        "sample_seconds": None if job.is_trial else settings.SAMPLE_SECONDS,
        "memory_budget": job.budget,
        "origin": _origin(job),
        "datasets": datasets.for_spec(submission),
        **trials.for_spec(job),
    }
    return json.dumps(fields, indent=1).encode()


def _code(job: Job) -> str:
    """Checkpoints record it, so a job without variables must keep the hash that it has always had."""
    deciding = [job.code_hash, job.entry, job.arguments, *([sorted(job.variables.items())] if job.variables else [])]
    # Otherwise a resume would put the old value back into whatever the script made from a secret or a dataset.
    deciding += sending.versions(job)
    deciding += sorted([dataset["place"], dataset["key"]] for dataset in job.datasets)
    return hashlib.sha256(json.dumps(deciding).encode()).hexdigest()


def origin_path(file: OriginFile) -> str:
    return f"origin/{file.name.removeprefix('checkpoint-').removesuffix('.tar')}"


def _origin(job: Job) -> dict[str, object] | None:
    if not (files := list(job.origin_files.all())):
        return None
    kind = "model" if files[-1].name == endings.MODEL else "checkpoint"
    return {"kind": kind, "paths": [origin_path(file) for file in files], "label": job.origin_label}
