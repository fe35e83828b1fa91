"""The script's working folder: a fresh copy of the inputs, and what the script has changed in it."""

from __future__ import annotations

import os
import shutil
import stat
from pathlib import Path
from typing import Dict, List

# Relative path to [size, modification time in nanoseconds]. Lists, so that it survives JSON unchanged.
Listing = Dict[str, List[int]]


def create(inputs: Path, folder: Path) -> Listing:
    shutil.copytree(inputs, folder, copy_function=_copy_upload)
    return files(folder)


def files(folder: Path) -> Listing:
    """List regular files, following no link: a script may link to a data set of any size."""
    return {
        name: [status.st_size, status.st_mtime_ns]
        for name, status in entries(folder).items()
        if stat.S_ISREG(status.st_mode)
    }


def entries(folder: Path, prefix: str = "") -> dict[str, os.stat_result]:
    found = {}
    try:
        children = list(os.scandir(folder))
    except OSError:  # the script is free to remove or lock a folder at any moment
        return {}
    for child in children:
        if child.name == "__pycache__":
            continue
        try:
            status = child.stat(follow_symlinks=False)
        except OSError:
            continue
        found[prefix + child.name] = status
        if stat.S_ISDIR(status.st_mode):
            found.update(entries(Path(child.path), f"{prefix}{child.name}/"))
    return found


def changed(now: Listing, before: Listing) -> Listing:
    return {name: stamp for name, stamp in now.items() if before.get(name) != stamp}


def discard_inputs(folder: Path, inputs: Listing) -> None:
    """Remove the unchanged copies, which would otherwise use up the user's quota once for each start."""
    for name, stamp in files(folder).items():
        if inputs.get(name) == stamp:
            (folder / name).unlink()


def _copy_upload(source: str, target: str) -> None:
    """An upload has lost its execute bit, so a program is known by its first bytes or its name."""
    shutil.copy2(source, target)
    copy = Path(target)
    with copy.open("rb") as content:
        is_program = content.read(4).startswith((b"#!", b"\x7fELF")) or copy.suffix == ".sh"
    copy.chmod(copy.stat().st_mode | stat.S_IWUSR | (stat.S_IXUSR if is_program else 0))
