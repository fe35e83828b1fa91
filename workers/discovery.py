"""Learn of a job's checkpoints: from its journals, and from its folder for one that no start lived to announce."""

import contextlib

from gpuportal.schedulers.errors import Refused
from jobs import checkpoints
from jobs.models import Artifact, Job, Submission
from workers import records
from workers.link import Link

MOST_UNANNOUNCED = 20


def note(submission: Submission, checkpoint: records.Checkpoint) -> Artifact:
    """Call with the job locked."""
    job = submission.job
    defaults = {
        "submission": submission,
        "kind": Artifact.Kind.CHECKPOINT,
        "source": f"checkpoints/{checkpoint.name}",
        "stage": Artifact.Stage.PENDING if job.sync_checkpoints == Job.Sync.EVERY else Artifact.Stage.REMOTE,
        **{name: getattr(checkpoint, name) for name in ("epoch", "position", "round", "size", "needs")},
    }
    return job.artifacts.get_or_create(name=checkpoints.artifact_name(checkpoint.name), defaults=defaults)[0]


def lose(job: Job, name: str, stage: Artifact.Stage, problem: str = "") -> None:
    """The cluster's copy is gone or useless. One that has arrived here stays. Call with the job locked."""
    not_here = (Artifact.Stage.REMOTE, Artifact.Stage.PENDING)
    lost = job.artifacts.filter(name=checkpoints.artifact_name(name), stage__in=not_here)
    if stage == Artifact.Stage.PRUNED:
        checkpoints.discard(lost)
    else:
        lost.update(stage=stage, problem=problem)


def on_cluster(link: Link, submission: Submission) -> dict[str, int] | None:
    """The names of the checkpoints in its folder, with their sizes. None if the folder is not there."""
    if (entries := link.folders.survey(submission.folder, "checkpoints")) is None:
        return None
    sizes: dict[str, int] = {}
    for entry in entries:
        name = entry.path.split("/")[1]
        sizes[name] = sizes.get(name, 0) + entry.size
    return sizes


def unannounced(link: Link, submission: Submission) -> list[records.Checkpoint]:
    found = []
    with contextlib.suppress(Refused):
        sizes = on_cluster(link, submission) or {}
        known = set(submission.job.artifacts.values_list("name", flat=True))
        names = [
            name for name in sizes if records.checkpoint(name, {}) and checkpoints.artifact_name(name) not in known
        ]
        for name in sorted(names)[-MOST_UNANNOUNCED:]:
            path = f"checkpoints/{name}/{records.MANIFEST}"
            with contextlib.suppress(records.Unreadable):
                manifest = records.fields(link.folders.read(submission.folder, path, records.MAX_MANIFEST_BYTES) or b"")
                found.append(records.checkpoint(name, {**manifest, "size": sizes[name]}))
    return [checkpoint for checkpoint in found if checkpoint]
