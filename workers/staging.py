"""Where an artifact's parts wait, and the record of how far it has come."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from gpuportal.practice.folders import try_lock
from jobs import units
from jobs.models import Artifact, Event, Job
from jobs.transitions import record
from workers import outcomes, records
from workers.pacing import retry_time

ATTEMPTS = 3


class Damaged(Exception):
    """What came is not what was announced. The message is a sentence."""


@dataclass(frozen=True)
class Part:
    """`file` is numbered, so that no name from a cluster becomes a path here."""

    name: str
    source: str
    file: Path
    checksum: records.Checksum


@contextlib.contextmanager
def claimed(artifact_id: int, stage: Artifact.Stage) -> Iterator[Artifact | None]:
    """The artifact, if it is at this stage and nobody else works on it. The claim ends with its process."""
    at_stage = Artifact.objects.filter(pk=artifact_id, stage=stage).select_related("submission")
    if (artifact := at_stage.first()) is None:
        yield None
        return
    try:
        artifact.staging.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (artifact.staging / "lock").open("ab")
    except (FileNotFoundError, FileExistsError):  # another thread has just finished it, and is clearing up
        yield None
        return
    with lock:
        yield at_stage.first() if try_lock(lock) else None
        if not Artifact.objects.filter(pk=artifact_id, stage__in=Artifact.UNDER_WAY).exists():
            shutil.rmtree(artifact.staging, ignore_errors=True)


def parts(artifact: Artifact) -> list[Part]:
    """For a checkpoint, its manifest must be here already."""
    if artifact.kind == Artifact.Kind.MODEL:
        checksum = records.Checksum(artifact.size, artifact.sha256)
        found = [Part(artifact.name, artifact.source, artifact.staging / "0.part", checksum)]
    else:
        try:
            files = records.manifest((artifact.staging / records.MANIFEST).read_bytes())
        except records.Unreadable as error:
            raise Damaged(f"Its manifest cannot be used: {error}.") from None
        found = [
            Part(name, f"{artifact.source}/{name}", artifact.staging / f"{index}.part", checksum)
            for index, (name, checksum) in enumerate(files.items())
        ]
    if sum(part.checksum.size for part in found) > settings.MAX_ARTIFACT_BYTES:
        raise Damaged(f"It is larger than the {units.size(settings.MAX_ARTIFACT_BYTES)} that the portal keeps.")
    return found


def reject(job: Job, artifact: Artifact, problem: str) -> None:
    """Fetch it afresh, unless that has been tried. Call with the job locked."""
    for file in artifact.staging.glob("*.part"):
        file.unlink()
    artifact.problem, artifact.due = records.text(problem, 1000), retry_time()
    artifact.failures += 1
    artifact.stage = Artifact.Stage.PENDING if artifact.failures < ATTEMPTS else Artifact.Stage.UNUSABLE
    artifact.save()
    if artifact.stage == Artifact.Stage.UNUSABLE:
        record(job, Event.Kind.NOTICE, f"{artifact.name} was not synced. {artifact.problem}")
        outcomes.finish_if_synced(job)


def postpone(artifact: Artifact, problem: str) -> None:
    """For a fault that is not the artifact's. What has arrived is kept. Call with the job locked."""
    artifact.problem, artifact.due = records.text(problem, 1000), retry_time(1)
    artifact.save()
