"""Where an artifact's parts wait, and the record of how far it has come."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from django.conf import settings

from gpuportal.practice.folders import try_lock
from jobs import endings, units
from jobs.models import Artifact, Event, Job
from jobs.transitions import record
from workers import records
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
    if artifact.kind != Artifact.Kind.CHECKPOINT:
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


def advance(artifact: Artifact, **fields: object) -> bool:
    """Store these fields, unless it was pruned or given up while the work went on. Call with the job locked."""
    if not Artifact.objects.filter(pk=artifact.pk, stage=artifact.stage).update(**fields):
        return False
    for name, value in fields.items():
        setattr(artifact, name, value)
    return True


def reject(job: Job, artifact: Artifact, problem: str) -> None:
    """Fetch it afresh, unless that has been tried. Call with the job locked."""
    for file in artifact.staging.glob("*.part"):
        file.unlink()
    # A running script's file is asked for anew by its owner, since it may be another by now.
    failures = ATTEMPTS if artifact.kind == Artifact.Kind.FILE else artifact.failures + 1
    stage = Artifact.Stage.PENDING if failures < ATTEMPTS else Artifact.Stage.UNUSABLE
    stored = advance(artifact, stage=stage, failures=failures, problem=records.text(problem, 1000), due=retry_time())
    if stored and stage == Artifact.Stage.UNUSABLE:
        record(job, Event.Kind.NOTICE, f"{artifact.path or artifact.name} was not synced. {artifact.problem}")
        endings.finish_if_synced(job)


def postpone(artifact: Artifact, problem: str, due: datetime | None = None) -> None:
    """For a fault that is not the artifact's. What has arrived is kept. Call with the job locked."""
    advance(artifact, problem=records.text(problem, 1000), due=due or retry_time(1))
