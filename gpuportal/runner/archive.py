"""Make model.tar.gz after a script has succeeded."""

from __future__ import annotations

import os
import shutil
import stat
import tarfile
from pathlib import Path

from . import workdir

NAME = "model.tar.gz"


def own_archive(outputs: workdir.Listing) -> str | None:
    """The model.tar.gz that the script wrote: the one in its working folder, else the only one below it."""
    if NAME in outputs:
        return NAME
    below = [name for name in outputs if name.endswith(f"/{NAME}")]
    return below[0] if len(below) == 1 else None


def pack(working_folder: Path, inputs: workdir.Listing, export: Path, target: Path) -> bool:
    """Return whether there was anything to pack."""
    outputs = workdir.changed(workdir.files(working_folder), inputs)
    own = own_archive(outputs)
    if own:
        _link_or_copy(working_folder / own, target)
        return True
    members = {path.name: path for path in export.iterdir()}
    members.update({name: working_folder / name for name in outputs})
    members.update(_links_to(outputs, working_folder))
    # Weights hardly compress, so a higher level would only cost time.
    with tarfile.open(target, "w:gz", compresslevel=1, dereference=True) as archive:
        for name, path in sorted(members.items()):
            archive.add(path, name, recursive=False, filter=_without_owner)
    return bool(members)


def _links_to(outputs: workdir.Listing, working_folder: Path) -> dict[str, Path]:
    """Links such as `best.keras -> epoch-7.keras`. They are packed as files, which every system can unpack."""
    root = os.path.realpath(working_folder)
    return {
        name: working_folder / name
        for name, status in workdir.entries(working_folder).items()
        if stat.S_ISLNK(status.st_mode) and os.path.relpath(os.path.realpath(working_folder / name), root) in outputs
    }


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
