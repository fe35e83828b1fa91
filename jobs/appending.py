"""Append-only files whose true length is in the database."""

import os
from pathlib import Path


def append(path: Path, committed: int, data: bytes) -> None:
    """Write after the first `committed` bytes, over whatever a transaction that failed has left there."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.truncate(committed)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
