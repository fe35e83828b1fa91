"""A worker's check of a finished upload. An archive is packed anew, so that no cluster unpacks what a user made."""

import contextlib
import errno
import hashlib
import os
import shutil
import tarfile
import threading
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.practice.folders import try_lock
from jobs.api.refusal import Refusal
from jobs.datasets.receiving import RESERVE_BYTES
from jobs.intake import archives, trees
from jobs.intake.uploads import Upload
from jobs.models.datasets import Dataset
from jobs.quotas import gate, refusing

PAUSE_SECONDS = 300  # after a fault of the portal's disk
_TURNS = threading.Semaphore(2)  # the worker's other threads verify checkpoints


def due() -> QuerySet[Dataset]:
    return Dataset.objects.filter(state=Dataset.State.CHECKING, touched__lte=timezone.now())


def check(dataset_id: int) -> None:
    """Does nothing if others are at it. The manager asks again until it is done."""
    if not _TURNS.acquire(blocking=False):
        return
    try:
        if dataset := due().filter(pk=dataset_id).first():
            dataset.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (dataset.folder / "lock").open("ab") as lock:
                if try_lock(lock) and due().filter(key=dataset.key).exists():
                    _conclude(dataset)
    finally:
        _TURNS.release()


def _conclude(dataset: Dataset) -> None:
    row = Dataset.objects.filter(key=dataset.key)
    try:
        found = _examine(dataset)
    except (ValidationError, FileNotFoundError) as error:
        lost = "The portal has lost the uploaded file. Upload it again."
        row.update(
            state=Dataset.State.REFUSED, problem=error.messages[0] if isinstance(error, ValidationError) else lost
        )
        shutil.rmtree(dataset.folder, ignore_errors=True)
    except OSError as error:
        if dataset.unpack:
            dataset.content.unlink(missing_ok=True)
        problem = f"The portal's disk failed the check ({error.strerror}), which will be tried again. Tell the staff."
        row.update(problem=problem, touched=timezone.now() + timedelta(seconds=PAUSE_SECONDS))
    else:
        row.update(state=Dataset.State.READY, problem="", **found)
        if dataset.unpack:
            dataset.upload.unlink(missing_ok=True)


def _examine(dataset: Dataset) -> dict[str, Any]:
    sha256 = _digest(dataset.upload) if dataset.upload_sha256 or not dataset.unpack else ""
    if dataset.upload_sha256 not in ("", sha256):
        raise ValidationError("What arrived does not have the SHA-256 that was announced. Upload it again.")
    if not dataset.unpack:
        return {"size": dataset.upload_size, "files": 1, "sha256": sha256}
    if shutil.disk_usage(settings.HOME).free - RESERVE_BYTES < 2 * dataset.upload_size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with dataset.upload.open("rb") as content:
        upload = Upload(dataset.source, dataset.upload_size, content)
        unpacked = archives.unpack(upload, settings.MAX_DATASET_BYTES, settings.MAX_DATASET_FILES, trees.DATASET)
    size = sum(file.size for file in unpacked.files)
    _take_room(dataset, size)
    _pack(unpacked.files, dataset.content)
    return {
        "size": size,
        "files": len(unpacked.files),
        "sample": unpacked.files[0].name,
        "notes": unpacked.notes,
        "sha256": _digest(dataset.content),
    }


def _take_room(dataset: Dataset, size: int) -> None:
    """Until now it has counted against its owner's storage with the size of its archive."""
    with gate.held():
        if (more := size - (dataset.size or dataset.upload_size)) > 0:
            try:
                refusing.check_storage(dataset.owner_id, more, "Unpacked, it needs another")
            except Refusal as refusal:
                raise ValidationError(str(refusal)) from None
        Dataset.objects.filter(key=dataset.key).update(size=size)


def _pack(files: list[Upload], target: Path) -> None:
    with target.open("wb") as packed:
        # GNU's format holds names as bytes, which no locale on a cluster can garble.
        with contextlib.closing(
            tarfile.TarFile(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8")
        ) as tar:
            for file in files:
                member = tarfile.TarInfo(file.name)
                member.size = file.size
                with trees.opened(file) as content:
                    tar.addfile(member, content)
                tar.members.clear()  # type: ignore[attr-defined]  # or it keeps every header in memory
        packed.flush()
        os.fsync(packed.fileno())


def _digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
