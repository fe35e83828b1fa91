"""Follow the file that each ModelCheckpoint keeps to wherever the next start wants it.

Scripts often put it in a temporary folder, or in one named after the time, and load it after the fit. A resumed
ModelCheckpoint remembers its best score, so it may never write the file again.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any, Iterator


def save(callbacks: list[Any], working_folder: Path, checkpoint: Path) -> dict[str, str]:
    """Copy in the files outside the working folder. Return the names of the others, which the outputs hold."""
    inside = {}
    for key, path in _files(callbacks):
        if not path.is_file():
            continue
        if working_folder.resolve() in path.parents:
            inside[key] = str(path.relative_to(working_folder.resolve()))
        else:
            shutil.copyfile(path, checkpoint / key)
    return inside


def restore(callbacks: list[Any], working_folder: Path, checkpoint: Path, inside: dict[str, str]) -> None:
    """Call this once the outputs are restored."""
    for key, path in _files(callbacks):
        source = working_folder / inside[key] if key in inside else checkpoint / key
        if source.is_file() and source.resolve() != path:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)


def _files(callbacks: list[Any]) -> Iterator[tuple[str, Path]]:
    for number, callback in enumerate(callbacks, 1):
        path = getattr(callback, "filepath", None)
        if hasattr(callback, "save_best_only") and isinstance(path, (str, os.PathLike)):
            yield f"callback-{number}", Path(path).resolve()
