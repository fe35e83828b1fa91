"""Have this node see what other nodes have written to a shared folder."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

MOST_FILES = 20_000  # the script may have unpacked a data set


def refresh(folder: Path) -> None:
    """NFS answers `stat` from a cache for up to a minute, but asks its server whenever something is opened."""
    left = MOST_FILES
    with contextlib.suppress(OSError):
        list(folder.parent.iterdir())
    pending = [str(folder)]
    for parent in pending:
        with contextlib.suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                left -= 1
                if left < 0:
                    return
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    with contextlib.suppress(OSError):
                        os.close(os.open(entry.path, os.O_RDONLY | os.O_NONBLOCK))
