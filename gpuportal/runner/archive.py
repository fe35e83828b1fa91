"""Make the archive that comes back: model.tar.gz, or outputs.tar.gz after a failure."""

from __future__ import annotations

import os
import stat
import tarfile
from pathlib import Path

from . import workdir
from .folder import remove_tree
from .patterns import Patterns

NAME = "model.tar.gz"
OUTPUTS = "outputs.tar.gz"
KERAS_MODEL = "model.keras"


def own_archive(outputs: workdir.Listing) -> str | None:
    """The model.tar.gz that the script wrote: the one in its working folder, else the only one below it."""
    if NAME in outputs:
        return NAME
    below = [name for name in outputs if name.endswith(f"/{NAME}")]
    return below[0] if len(below) == 1 else None


def holds_model(outputs: workdir.Listing, export: Path) -> bool:
    return KERAS_MODEL in outputs or bool(own_archive(outputs)) or any(export.iterdir())


def members(working_folder: Path, outputs: workdir.Listing, patterns: Patterns) -> dict[str, Path]:
    found = {**{name: working_folder / name for name in outputs}, **_links_to(outputs, working_folder)}
    return {name: path for name, path in found.items() if patterns.takes(name)}


def pack(members: dict[str, Path], target: Path) -> None:
    try:
        # Weights hardly compress, so a higher level would only cost time.
        with tarfile.open(target, "w:gz", compresslevel=1, dereference=True) as archive:
            for name, path in sorted(members.items()):
                archive.add(path, name, recursive=False, filter=_without_owner)
    except OSError:
        remove_tree(target)
        raise


def _links_to(outputs: workdir.Listing, working_folder: Path) -> dict[str, Path]:
    """Links such as `best.keras -> epoch-7.keras`. They are packed as files, which every system can unpack."""
    root = os.path.realpath(working_folder)
    return {
        name: working_folder / name
        for name, status in workdir.entries(working_folder).items()
        if stat.S_ISLNK(status.st_mode) and os.path.relpath(os.path.realpath(working_folder / name), root) in outputs
    }


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
