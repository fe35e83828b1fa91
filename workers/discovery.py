"""Learn of a job's checkpoints: from its journals, and from its folder for one that no start lived to announce."""

import contextlib

from django.db.models import QuerySet

from gpuportal.schedulers.errors import Refused
from jobs import checkpoints
from jobs.models import Artifact, Job, Submission
from workers import records
from workers.link import Link

MOST_UNANNOUNCED = 20
_DESCRIBED = ("epoch", "position", "round", "step", "size", "needs", "holds")


def note(submission: Submission, checkpoint: records.Checkpoint) -> None:
    """Call with the job locked."""
    job = submission.job
    defaults = {
        "submission": submission,
        "kind": Artifact.Kind.CHECKPOINT,
        "source": f"checkpoints/{checkpoint.name}",
        "stage": Artifact.Stage.PENDING if job.sync_checkpoints == Job.Sync.EVERY else Artifact.Stage.REMOTE,
        **{name: getattr(checkpoint, name) for name in _DESCRIBED},
    }
    row = job.artifacts.get_or_create(name=checkpoints.artifact_name(checkpoint.name), defaults=defaults)[0]
    if row.stage == Artifact.Stage.MISSING:
        job.artifacts.filter(pk=row.pk).update(**defaults, problem="", missing_since=None)


def note_pruned(job: Job, name: str) -> None:
    """Call with the job locked."""
    checkpoints.discard(_only_on_cluster(job, name))


def note_lost(job: Job, name: str, stage: Artifact.Stage, problem: str) -> None:
    """The cluster's copy is missing or useless. Call with the job locked."""
    _only_on_cluster(job, name).update(stage=stage, problem=problem)


def _only_on_cluster(job: Job, name: str) -> QuerySet[Artifact]:
    """One that has arrived here stays, whatever becomes of it there."""
    not_here = (Artifact.Stage.REMOTE, Artifact.Stage.PENDING)
    return job.artifacts.filter(name=checkpoints.artifact_name(name), stage__in=not_here)


def on_cluster(link: Link, submission: Submission) -> set[str] | None:
    """The names of the checkpoints in its folder. None if the folder is not there."""
    if (survey := link.folders.survey(submission.folder, "checkpoints", depth=2)) is None:
        return None
    return {entry.path.split("/")[1] for entry in survey.entries if entry.path.endswith(f"/{records.MANIFEST}")}


def unannounced(link: Link, submission: Submission) -> list[records.Checkpoint]:
    known = set(submission.job.artifacts.exclude(stage=Artifact.Stage.MISSING).values_list("name", flat=True))
    listed = on_cluster(link, submission) or set()
    named = [records.checkpoint(name, {}) for name in listed if checkpoints.artifact_name(name) not in known]
    ranks = {checkpoint.name: checkpoint.rank for checkpoint in named if checkpoint}
    found = []
    for name in sorted(ranks, key=ranks.__getitem__)[-MOST_UNANNOUNCED:]:
        with contextlib.suppress(Refused, records.Unreadable):
            path = f"checkpoints/{name}/{records.MANIFEST}"
            manifest = link.folders.read(submission.folder, path, records.MAX_MANIFEST_BYTES) or b""
            size = sum(file.size for file in records.manifest(manifest).values())
            found.append(records.checkpoint(name, {**records.fields(manifest), "size": size}))
    return [checkpoint for checkpoint in found if checkpoint]
