"""The finished artifacts' files. Every failure is an OSError.

New ones go to the bucket, if there is one. The folder is read first, so what it held before still opens.
"""

import contextlib
import fcntl
import functools
import hashlib
import logging
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.utils._os import safe_join

from jobs import disk
from jobs.models import Artifact

if TYPE_CHECKING:
    from jobs.bucket import Bucket

logger = logging.getLogger(__name__)

REST_SECONDS = 60  # after a failed removal, so that deleting a thousand jobs waits for a dead store only once
_last_failure = -math.inf


class Unavailable(OSError):
    """The bucket failed, and may work later. That says nothing about the file."""


def bucket() -> "Bucket | None":
    return _connect(tuple(settings.S3.items())) if settings.S3 else None


def local(name: str) -> Path:
    """Its place in the folder, whether or not it is there."""
    return Path(safe_join(settings.MEDIA_ROOT, name))


def keep(name: str, path: Path) -> str:
    """Store the file, which never changes again, in place of whatever has that name. Returns the name."""
    with path.open("rb") as content:
        if settings.S3:
            upload(name, content)
            local(name).unlink(missing_ok=True)
        else:
            with _placing(name) as draft:
                try:
                    draft.hardlink_to(path)
                except OSError:  # the folder is on another file system, or on one with no links
                    _copy(content, draft)
    return name


def upload(name: str, content: IO[bytes]) -> None:
    """Into the bucket. A removal that still waits was meant for an earlier file of this name."""
    store = bucket()
    assert store
    with _claimed(_note(name)):
        _note(name).unlink(missing_ok=True)
    store.put(name, content)


def write(name: str, content: IO[bytes]) -> None:
    """Into the folder."""
    with _placing(name) as draft:
        _copy(content, draft)


def read(name: str) -> IO[bytes]:
    """A file that can seek, and that fetches only what is read."""
    try:
        return local(name).open("rb")
    except FileNotFoundError:
        if (store := bucket()) is None:
            raise
    return store.open(name)


def remove(name: str) -> None:
    """The bucket is asked once the present transaction, if any, has committed. If it fails, `sweep` asks again."""
    local(name).unlink(missing_ok=True)
    if settings.S3:
        _note_removal(name)
        transaction.on_commit(lambda: _remove_object(name))


def expect_removal(names: Iterable[str]) -> None:
    """Call in the transaction that gives these up. After a crash, no row would tell that they are in the bucket."""
    for name in names if settings.S3 else ():
        _note_removal(name)


def sweep() -> None:
    """Carry out the removals that the bucket has missed."""
    for note in _notes().glob("*.name") if settings.S3 else ():
        with _claimed(note) as still_wanted:
            if not still_wanted:
                continue
            name = note.read_text()
            in_use = Artifact.objects.filter(file=name).exclude(stage=Artifact.Stage.PRUNED).exists()
            if not (in_use or _delete(name)):
                return
            note.unlink()


@functools.cache
def _connect(given: tuple[tuple[str, str], ...]) -> "Bucket":
    from jobs.bucket import Bucket

    return Bucket(dict(given))


@contextlib.contextmanager
def _placing(name: str) -> Iterator[Path]:
    """The draft takes the name once it is whole and on the disk."""
    target, root = local(name), Path(settings.MEDIA_ROOT)
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = target.with_name(f".{_digest(name)}.part")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        with contextlib.suppress(PermissionError):  # not every mount has modes
            draft.chmod(0o600)
        disk.flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)  # a rename leaves it, if the target is a link to the same file
    disk.flush(target.parent)
    disk.flush(root)


def _copy(content: IO[bytes], draft: Path) -> None:
    with draft.open("xb") as copy:
        shutil.copyfileobj(content, copy, 1 << 20)


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def _notes() -> Path:
    return Path(settings.HOME, "removals")


def _note(name: str) -> Path:
    return _notes() / f"{_digest(name)}.name"


def _note_removal(name: str) -> None:
    try:
        if not _note(name).exists():
            disk.replace(_note(name), name.encode())
    except OSError as error:  # deleting must work on a full disk
        logger.warning("Could not note that %s is to leave the bucket: %s", name, error)


@contextlib.contextmanager
def _claimed(note: Path) -> Iterator[bool]:
    """Whether the note is there. Its lock keeps a late removal from taking the next file of that name."""
    try:
        file = note.open("r+b")
    except FileNotFoundError:
        yield False
        return
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield os.fstat(file.fileno()).st_nlink > 0


def _remove_object(name: str) -> None:
    if time.monotonic() - _last_failure > REST_SECONDS:
        with _claimed(_note(name)):
            if _delete(name):
                _note(name).unlink(missing_ok=True)


def _delete(name: str) -> bool:
    global _last_failure
    store = bucket()
    assert store
    try:
        store.delete(name)
    except Unavailable as error:
        _last_failure = time.monotonic()
        logger.warning("The removal of %s will be tried again: %s", name, error.__cause__)
        return False
    return True
