"""The artifact of another job that a new one starts from."""

from dataclasses import dataclass

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError

from jobs import blobs, checkpoints, endings, queries
from jobs.models import Artifact, Blob, Job

# JOB/origin is whatever that job itself started from, which it keeps even when the first job is gone.
INHERITED = "origin"


@dataclass(frozen=True)
class Origin:
    """`files` are by their artifact names, the chosen one last."""

    reference: str
    label: str
    files: dict[str, Artifact | Blob]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def store(self) -> dict[str, Blob]:
        return {
            name: blobs.touch(file) if isinstance(file, Blob) else blobs.adopt(file)
            for name, file in self.files.items()
        }


def resolve(user: AbstractBaseUser, text: str) -> Origin:
    """From `JOB/ARTIFACT`, or `JOB` for its model or else its newest checkpoint."""
    number, _, name = text.removeprefix("#").partition("/")
    if not (number.isascii() and number.isdecimal() and len(number) < 19):
        raise ValidationError("Name the job to start from by its number, alone or as in “7/model.tar.gz”.")
    if (job := queries.visible_to(user).filter(pk=number).first()) is None:
        raise ValidationError(f"You have no job {number} to start from.")
    if name == INHERITED and job.start_from:
        return Origin(job.start_from, job.origin_label, {file.name: file.blob for file in job.origin_files.all()})
    artifact = _artifact(job, name)
    needed = checkpoints.chain(artifact)
    if not needed or any(not row.is_ready for row in needed):
        raise ValidationError(f"“{artifact.name}” is not here yet. Pin it on job {job.pk}'s page to have it fetched.")
    return Origin(f"{job.pk}/{artifact.name}", f"job {job.pk}'s {artifact.phrase}", {row.name: row for row in needed})


def _artifact(job: Job, name: str) -> Artifact:
    offered = [*job.artifacts.filter(name=endings.MODEL, stage=Artifact.Stage.READY), *checkpoints.of(job)]
    for artifact in offered:
        if artifact.name == name or (not name and artifact.is_ready):
            return artifact
    if name and offered:
        names = ", ".join(artifact.name for artifact in offered[:6])
        raise ValidationError(f"Job {job.pk} has no model or checkpoint “{name}”. It has {names}.")
    advice = " Pin one on its page to have it fetched." if offered else ""
    raise ValidationError(f"Job {job.pk} has no model or checkpoint here to start from.{advice}")
