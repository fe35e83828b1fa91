"""Put another job's model or checkpoint into the working folder of a job that starts from it."""

from __future__ import annotations

import os
import posixpath
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

from . import checkpoints, names, own_files
from .folder import remove_tree
from .spec import Origin
from .workspace import Workspace


def unpack(origin: Origin, here: Path, workspace: Workspace) -> dict[str, str]:
    """Return the plan's `origin`. Raise ValueError if the artifact is damaged."""
    paths = [here / path for path in origin.paths]
    try:
        for path in paths:
            if origin.kind == "model":
                _extract(path, workspace)
            else:
                _unpack_checkpoint(path, workspace)
    except (tarfile.TarError, EOFError, zlib.error, ValueError) as error:
        raise ValueError(f"{origin.label} cannot be unpacked: {error}") from error
    path = workspace.folder if origin.kind == "model" else paths[-1]
    return {"kind": origin.kind, "label": origin.label, "path": str(path)}


def _unpack_checkpoint(checkpoint: Path, workspace: Workspace) -> None:
    fault = checkpoints.fault(checkpoint)
    if fault:
        raise ValueError(fault)
    if checkpoints.Checkpoint.read(checkpoint).kind == checkpoints.FILES:
        own_files.restore(checkpoint, workspace, is_foreign=True)
    elif (checkpoint / checkpoints.FIT_OUTPUTS).exists():
        _extract(checkpoint / checkpoints.FIT_OUTPUTS, workspace)


def _extract(source: Path, workspace: Workspace) -> None:
    """Makes only folders and plain files. A link to a file in the archive becomes a copy of it."""
    with tarfile.open(source) as archive:
        for member in archive:
            name = posixpath.normpath(member.name)
            path = names.inside(workspace.folder, name)
            if path is None or workspace.is_upload(name):
                continue
            if member.isdir() and not os.path.lexists(path):
                path.mkdir(parents=True)
            content = _content(archive, member)
            if content:
                remove_tree(path)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                path.chmod(0o755 if member.isfile() and member.mode & 0o100 else 0o644)
                os.utime(path, (member.mtime, member.mtime))


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    try:
        return archive.extractfile(member)
    except (KeyError, RecursionError):  # a link that leads out of the archive, or in a circle
        return None
