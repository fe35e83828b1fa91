"""What a form starts out with."""

import shlex
from collections.abc import Mapping

from django.conf import settings
from django.http import QueryDict

from clusters.models import Cluster
from gpuportal.schedulers import site_options
from jobs.groups import sharing
from jobs.intake import origins, uploads, variables
from jobs.intake.code import FROM_NOTEBOOK
from jobs.intake.draft import default_name
from jobs.intake.form import DEFAULTS, KEEP_CHECKPOINTS
from jobs.intake.git import Repository
from jobs.intake.uploads import Upload
from jobs.models import Blob, Job

EXAMPLE = "train_digits.py"
# The fields that mean nothing on another cluster.
OF_A_CLUSTER = ("environment", "pools", "job_length", *sorted({*site_options.NAMES} - {*site_options.OF_GPUS}))


def blank() -> QueryDict:
    return as_fields({**DEFAULTS, "keep_checkpoints": KEEP_CHECKPOINTS})


def example(user_id: int) -> QueryDict:
    """On a practice cluster if there is one, since its environment is known to have what the example imports."""
    script = uploads.keep(Upload.of(EXAMPLE, (settings.EXAMPLES / EXAMPLE).read_bytes()), user_id)
    cluster = Cluster.objects.filter(practice=True, enabled=True).exclude(pk__in=Cluster.barred()).first()
    return as_fields(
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
    repository = Repository(**job.git) if job.git else None
    minutes = job.overridden.get("checkpoint_minutes", job.checkpoint_minutes)
    same = (
        *DEFAULTS,
        "environment",
        "secrets",
        "pools",
        "job_length",
        "checkpoint_epochs",
        "keep_checkpoints",
        "sync_checkpoints",
        "memory_budget",
    )
    data = as_fields(
        {
            **{name: getattr(job, name) for name in same},
            "name": "" if job.name == default_name(job.project_name, job.entry, repository) else job.name,
            "entry": _entry(job),
            "group": job.group_id and sharing.groups_of(job.owner_id).filter(pk=job.group_id).first(),
            "variables": variables.write(job.variables),
            "datasets": [f"{dataset['name']}={dataset['place']}" for dataset in job.datasets],
            **job.site_options,
            "arguments": shlex.join(job.arguments),
            "cluster": job.cluster.name,
            "checkpoint_minutes": minutes and str(minutes).removesuffix(".0"),
            "outputs": ", ".join(job.outputs),
            "start_from": job.start_from and f"{job.pk}/{origins.INHERITED}",
            **_kept(job),
            **(_git(repository) if repository else {}),
        }
    )
    if changes:
        outdated: list[str] = []
        if changes.get("cluster", job.cluster.name) != job.cluster.name:
            outdated += OF_A_CLUSTER
        if repository and changes.get("git_url", repository.url) != repository.url:
            # The token is not for another server's eyes.
            outdated += ["git_secret"] if changes["git_url"] else ["git_secret", "git_commit", "entry"]
        if "pools" in changes:
            outdated += ["job_length"]
        if changes.keys() & {"checkpoint_epochs", "checkpoint_minutes"}:
            outdated += ["checkpoint_epochs", "checkpoint_minutes"]
        for name in (*outdated, *changes):
            data.setlist(name, changes.getlist(name))
    return data


def _kept(job: Job) -> dict[str, object]:
    def ticket(name: str, blob: Blob) -> str:
        return uploads.keep(Upload(name, blob.size, blob), job.owner_id).ticket

    given = job.inputs.filter(unpacked=False).select_related("blob").order_by("pk")
    tickets = {file.name: ticket(file.name, file.blob) for file in given}
    script: str | None
    if job.project:
        script = ticket(job.project_name, job.project)
    else:
        # Jobs from before the script's name was recorded stored it first.
        script = None if job.git else tickets.pop(job.script_name or next(iter(tickets)))
    return {"kept_script": script, "kept_files": list(tickets.values())}


def _git(repository: Repository) -> dict[str, object]:
    """By its commit once that is known, since a branch moves."""
    source = repository.source
    return {"git_url": source.url, "git_commit": source.ref, "git_secret": repository.secret, "entry": repository.entry}


def _entry(job: Job) -> str:
    """Empty for a lone script, so that a corrected one may have another name."""
    if job.command:
        return job.entry
    if not job.project_id:
        return ""
    return job.entry.removesuffix(".py") if job.entry.endswith(FROM_NOTEBOOK) else job.entry


def as_fields(values: Mapping[str, object]) -> QueryDict:
    data = QueryDict(mutable=True)
    for name, value in values.items():
        if value is not None:
            data.setlist(name, value if isinstance(value, list) else [str(value)])
    return data
