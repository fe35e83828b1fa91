"""Link a job's datasets into the script's working folder. No listing follows a link, so none is saved or packed."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable

from . import names, workdir
from .folder import remove_tree

_PLACEHOLDER = re.compile(r"\.gitkeep|\.keep|\.gitignore|readme(\.\w+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Dataset:
    name: str
    key: str
    place: str
    paths: tuple[Path, ...]  # it is at the first that exists
    transferred: bool


def read(described: Iterable[dict[str, Any]], here: Path) -> list[Dataset]:
    return [
        Dataset(
            name=fields["name"],
            key=fields["key"],
            place=names.native(fields["place"]),
            paths=tuple(here / Path(path).expanduser() for path in fields["paths"]),
            transferred=fields["transferred"],
        )
        for fields in described
    ]


def obstacle(place: str, files: Iterable[str]) -> str | None:
    """One of a job's own files that is in the way. What only keeps an empty folder in git gives way."""
    above = {place, *names.parents(place)}
    for name in files:
        if name in above or (name.startswith(f"{place}/") and not _PLACEHOLDER.fullmatch(name.rpartition("/")[2])):
            return name
    return None


def link(dataset: Dataset, folder: Path) -> None:
    """Raises ValueError, worded for the user."""
    target = next((path for path in dataset.paths if os.access(path, os.R_OK)), None)
    if target is None:
        raise ValueError(
            f"this node cannot read the dataset “{dataset.name}” at {dataset.paths[0]}. See that it is there and that "
            "the nodes have that file system, then try again."
        )
    own = [name for name, status in workdir.entries(folder).items() if not stat.S_ISDIR(status.st_mode)]
    in_the_way = obstacle(dataset.place, own)
    if in_the_way:
        raise ValueError(
            f"the dataset “{dataset.name}” cannot be at {names.portable(dataset.place)}, since the job has "
            f"{names.portable(in_the_way)}. Give the dataset another place."
        )
    if dataset.transferred:
        _make_read_only(target)
    path = folder / dataset.place
    remove_tree(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target.resolve())


def _make_read_only(top: Path) -> None:
    """What a script wrote into the node's copy would be lost without a word. The top comes last, and marks it done."""
    if not top.stat().st_mode & 0o222:
        return
    below = (Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)
    for paths in (below, [top]):
        for path in paths:
            with contextlib.suppress(OSError):
                mode = path.lstat().st_mode
                if not stat.S_ISLNK(mode):
                    path.chmod(stat.S_IMODE(mode) & ~0o222)
