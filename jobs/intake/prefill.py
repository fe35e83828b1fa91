"""What a form starts out with."""

import shlex
from collections.abc import Mapping

from django.conf import settings
from django.http import QueryDict

from clusters.models import Cluster
from jobs.intake import origins, uploads
from jobs.intake.form import DEFAULTS, KEEP_CHECKPOINTS
from jobs.intake.uploads import Upload
from jobs.models import Job

EXAMPLE = "train_digits.py"


def blank() -> QueryDict:
    return _fields({**DEFAULTS, "keep_checkpoints": KEEP_CHECKPOINTS})


def example(user_id: int) -> QueryDict:
    """On a practice cluster if there is one, since its environment is known to have what the example imports."""
    script = uploads.keep(Upload.of(EXAMPLE, (settings.EXAMPLES / EXAMPLE).read_bytes()), user_id)
    cluster = Cluster.objects.filter(practice=True, enabled=True).first()
    return _fields(
        {
            **DEFAULTS,
            "cluster": cluster,
            "kept_script": script.ticket,
            "arguments": "--epochs 20",
            "checkpoint_epochs": 5,
            "keep_checkpoints": KEEP_CHECKPOINTS,
        }
    )


def like(job: Job, changes: QueryDict | None = None) -> QueryDict:
    tickets = {
        file.name: uploads.keep(Upload(file.name, file.blob.size, file.blob), job.owner_id).ticket
        for file in job.inputs.select_related("blob")
    }
    same = (
        *DEFAULTS,
        "environment",
        "pools",
        "job_length",
        "checkpoint_epochs",
        "keep_checkpoints",
        "sync_checkpoints",
    )
    data = _fields(
        {
            **{name: getattr(job, name) for name in same},
            "name": "" if job.name == job.entry else job.name,
            "arguments": shlex.join(job.arguments),
            "cluster": job.cluster.name,
            "checkpoint_minutes": job.checkpoint_minutes and str(job.checkpoint_minutes).removesuffix(".0"),
            "outputs": ", ".join(job.outputs),
            "start_from": job.start_from and f"{job.pk}/{origins.INHERITED}",
            "kept_script": tickets.pop(job.entry),
            "kept_files": list(tickets.values()),
        }
    )
    if changes:
        outdated = []
        if changes.get("cluster", job.cluster.name) != job.cluster.name:
            outdated += ["environment", "pools", "job_length"]
        if "pools" in changes:
            outdated += ["job_length"]
        if changes.keys() & {"checkpoint_epochs", "checkpoint_minutes"}:
            outdated += ["checkpoint_epochs", "checkpoint_minutes"]
        for name in (*outdated, *changes):
            data.setlist(name, changes.getlist(name))
    return data


def _fields(values: Mapping[str, object]) -> QueryDict:
    data = QueryDict(mutable=True)
    for name, value in values.items():
        if value is not None:
            data.setlist(name, value if isinstance(value, list) else [str(value)])
    return data
