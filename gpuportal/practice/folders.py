"""Private folders, and locks on them."""

import fcntl
import hashlib
import os
import stat
from pathlib import Path
from typing import IO

from gpuportal.practice import PracticeError


def short_folder(owner: Path) -> Path:
    """A short, plain path that stands in for `owner`: a Unix socket's path holds about 100 bytes.

    TMPDIR is ignored because it can be long itself, and can differ between processes that must agree.
    """
    digest = hashlib.sha256(os.fsencode(owner)).hexdigest()[:16]
    return Path(f"/tmp/gpuportal-{os.getuid()}-{digest}")


def make_private(folder: Path) -> None:
    """Create a folder that only this user can enter, refusing one that somebody else put there first."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
            raise PracticeError(f"{folder} is a link or belongs to another user. Remove it and start again.")
        folder.chmod(0o700)
    except OSError as error:
        raise PracticeError(f"Cannot use {folder}: {error.strerror}. Remove it or fix its permissions.") from error


def try_lock(file: IO[bytes]) -> bool:
    """Take an exclusive lock that lasts until the file is closed or its process dies."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
