"""Write outputs.tar, keeping as much as possible of an older one."""

from __future__ import annotations

import contextlib
import tarfile
import time
from pathlib import Path
from typing import List, NamedTuple

from .. import workdir


class Member(NamedTuple):
    name: str
    stamp: list[int] | None  # None if the file could change and keep its stamp
    end: int


Contents = List[Member]


def pack(folder: Path, files: workdir.Listing, still_open: set[str], target: Path, contents: Contents) -> None:
    """`contents` says what `target` holds, and is kept up to date. Files that stopped changing gather at the front."""
    names = sorted(files, key=lambda name: (name in still_open, files[name][1], name))
    kept = 0
    while kept < min(len(names), len(contents)) and contents[kept][:2] == (names[kept], files[names[kept]]):
        kept += 1
    del contents[kept:]
    with target.open("r+b" if contents else "wb") as stream:
        stream.seek(contents[-1].end if contents else 0)
        stream.truncate()
        with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT, dereference=True) as archive:
            for name in names[kept:]:
                trusted = name not in still_open and is_settled(files[name][1], time.time_ns())
                with contextlib.suppress(FileNotFoundError):
                    archive.add(folder / name, name, recursive=False)
                    contents.append(Member(name, files[name] if trusted else None, stream.tell()))


def is_settled(changed_ns: int, read_ns: int) -> bool:
    """Whether a change after the reading would get another time. Some file systems count whole seconds."""
    return read_ns - changed_ns > (50_000_000 if changed_ns % 1_000_000_000 else 2_000_000_000)


def is_copy(copy: Path, original: Path) -> bool:
    if not copy.exists():
        return False
    then, now = copy.stat(), original.stat()
    unchanged = (then.st_size, then.st_mtime_ns) == (now.st_size, now.st_mtime_ns)
    return unchanged and is_settled(now.st_mtime_ns, then.st_ctime_ns)
