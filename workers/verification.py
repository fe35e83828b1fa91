"""Check a fetched artifact against its checksums, and store it."""

import contextlib
import tarfile
import zlib
from pathlib import Path

from django.utils import timezone

from jobs import checkpoints, endings, storage
from jobs.models import Artifact
from jobs.transitions import locked
from workers import packing, staging


def verify(artifact_id: int) -> None:
    with staging.claimed(artifact_id, Artifact.Stage.FETCHED) as artifact:
        if artifact is None or artifact.due > timezone.now():
            return
        try:
            _store(artifact, _checked_file(artifact))
        except (staging.Damaged, FileNotFoundError) as error:
            with locked(artifact.job_id) as job:
                staging.reject(job, artifact, str(error))
        except OSError as error:
            # On a full disk, the half-made copies would keep the database from its share.
            packing.abandon(artifact)
            with contextlib.suppress(OSError):
                storage.remove(_stored_name(artifact))
            with locked(artifact.job_id):
                staging.postpone(artifact, f"The portal cannot store it, and will try again: {error.strerror}.")
        else:
            _publish(artifact)


def _checked_file(artifact: Artifact) -> Path:
    whole, path = packing.checksum(artifact) or packing.pack(artifact), packing.path(artifact)
    artifact.size, artifact.sha256 = whole.size, whole.sha256
    artifact.empty = artifact.kind == Artifact.Kind.MODEL and _is_empty(path)
    return path


def _is_empty(archive: Path) -> bool:
    """An empty tar begins with the block of zeros that ends any other, so no more than that is inflated."""
    with archive.open("rb") as content, contextlib.suppress(zlib.error):
        first = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(content.read(4096), tarfile.BLOCKSIZE)
        return first == bytes(tarfile.BLOCKSIZE)
    return False


def _stored_name(artifact: Artifact) -> str:
    return f"{artifact.job_id}/{artifact.name}"


def _store(artifact: Artifact, path: Path) -> None:
    artifact.file.name = storage.keep(_stored_name(artifact), path)


def _publish(artifact: Artifact) -> None:
    with locked(artifact.job_id) as job:
        stored = {"file": artifact.file.name, "size": artifact.size, "sha256": artifact.sha256}
        if not staging.advance(artifact, stage=Artifact.Stage.READY, problem="", empty=artifact.empty, **stored):
            storage.remove(_stored_name(artifact))
            return
        if artifact.kind == Artifact.Kind.FILE:
            checkpoints.discard(job.artifacts.filter(kind=artifact.kind, path=artifact.path, pk__lt=artifact.pk))
        checkpoints.prune(job)
        if newest := job.artifacts.filter(kind=Artifact.Kind.CHECKPOINT, stage=Artifact.Stage.READY).first():
            job.checkpoint_epoch, job.checkpoint_step = newest.epoch, newest.step
        endings.finish_if_synced(job)
