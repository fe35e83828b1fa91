"""Writes that a crash cannot leave half done."""

import contextlib
import errno
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO


def append(path: Path, committed: int, data: bytes) -> None:
    """Write after the bytes that the database has `committed`, over whatever a failed transaction left there."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.truncate(committed)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    append(draft, 0, data)
    draft.replace(path)


def write_once(path: Path, content: IO[bytes]) -> None:
    """Unless the file is there. A link appears whole or not at all, so of two writers at once the first wins."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        shutil.copyfileobj(content, draft)
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            path.hardlink_to(draft.name)


def flush(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not (error.errno in (errno.EINVAL, errno.ENOTSUP) and path.is_dir()):  # not every mount can, for a folder
            raise
    finally:
        os.close(descriptor)
