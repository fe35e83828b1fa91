"""File names as they travel: in JSON, through chirp, and from an archive into a folder."""

from __future__ import annotations

import os
from pathlib import Path

LONGEST_PLAIN_BYTES = 400  # a chirp command holds 1,024 bytes, and escapes each space


def native(name: str) -> str:
    """The job folder's files name others in UTF-8, whatever the locale of this node."""
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def portable(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "surrogateescape")


def is_plain(name: str) -> bool:
    """Whether chirp, HTCondor's file transfer and the portal can all carry a file under this name."""
    fits = len(os.fsencode(name)) <= LONGEST_PLAIN_BYTES
    return fits and name.isprintable() and name == portable(name) == name.strip() and "\\" not in name


def is_confined(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def parents(name: str) -> list[str]:
    """Outermost first."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


def inside(folder: Path, name: str) -> Path | None:
    """The path, or None if the way to it leaves the folder or leads through a link or a file."""
    if not is_confined(name):
        return None
    for parent in parents(name):
        if (folder / parent).is_symlink() or (folder / parent).is_file():
            return None
    return folder / name
