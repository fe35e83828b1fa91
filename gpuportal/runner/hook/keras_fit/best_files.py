"""Follow the newest file of each ModelCheckpoint to wherever the next start wants it.

Scripts often put it in a temporary folder, or in one named after the time, and load it after the fit. A resumed
ModelCheckpoint remembers its best score, so it may never write the file again.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
from pathlib import Path
from typing import Any, Iterator

from ..packing import is_copy

_PLACEHOLDER = re.compile(r"\{[^{}]*\}")


def save(callbacks: list[Any], working_folder: Path, checkpoint: Path) -> dict[str, str]:
    """Copy in the files outside the working folder. Return each file's path, relative where the outputs hold it."""
    saved = {}
    for key, template in _templates(callbacks):
        written = template.parent.glob(_PLACEHOLDER.sub("*", glob.escape(template.name)))
        path = max(filter(Path.is_file, written), key=lambda path: path.stat().st_mtime_ns, default=None)
        if path is None:
            continue
        if working_folder.resolve() in path.parents:
            saved[key] = str(path.relative_to(working_folder.resolve()))
        else:
            if not is_copy(checkpoint / key, path):
                shutil.copy2(path, checkpoint / key)
            saved[key] = str(path)
    for stale in checkpoint.glob("callback-*"):  # a standby's folder is used again
        if not Path(saved.get(stale.name, "")).is_absolute():
            stale.unlink()
    return saved


def restore(
    callbacks: list[Any], working_folder: Path, checkpoint: Path, saved: dict[str, str], uploads: set[str]
) -> None:
    """Call this once the outputs are restored, with the callbacks in their saved order. `uploads` are left alone."""
    untouchable = {(working_folder / name).resolve() for name in uploads}
    for key, template in _templates(callbacks):
        if key not in saved:
            continue
        old = Path(saved[key])
        source = checkpoint / key if old.is_absolute() else working_folder / old
        path = template.with_name(old.name) if _PLACEHOLDER.search(template.name) else template
        if source.is_file() and source.resolve() != path and path not in untouchable:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)


def _templates(callbacks: list[Any]) -> Iterator[tuple[str, Path]]:
    for number, callback in enumerate(callbacks, 1):
        path = getattr(callback, "filepath", None)
        if hasattr(callback, "save_best_only") and isinstance(path, (str, os.PathLike)):
            yield f"callback-{number}", Path(path).resolve()
