"""A trainer's own folders and best files, whose paths differ from start to start.

Each start has another working folder, and a script may name a folder after the time or after Slurm's job number.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from ... import workdir
from ..packing import is_copy

PREFIX = "callback-"  # a standby keeps such files for the next


def save(
    folders: dict[str, str], needed: list[str], working_folder: Path, left_out: list[str], checkpoint: Path
) -> dict[str, Any]:
    """Copy in those `needed` files that the archive of outputs lacks, since they lie elsewhere or did not fit."""
    root = working_folder.resolve()
    files = [each for path in map(Path, needed) for each in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    lost = {root / name for name in left_out}
    copies: dict[str, str] = {}
    for path in dict.fromkeys(each.resolve() for each in files if each.is_file()):
        if root not in path.parents or path in lost:
            copy = checkpoint / f"{PREFIX}{len(copies)}"
            copies[copy.name] = str(path)
            if not is_copy(copy, path):
                shutil.copy2(path, copy)
    for stale in checkpoint.glob(f"{PREFIX}*"):
        if stale.name not in copies:
            stale.unlink()
    real = {name: os.path.realpath(folder) for name, folder in folders.items()}
    links = [path for folder in real.values() for path in Path(folder).glob("*.ckpt") if path.is_symlink()]
    return {
        "working_folder": [str(working_folder), str(root)],
        "folders": {name: [folder, real[name]] for name, folder in folders.items()},
        "copies": copies,
        "links": {str(path): os.readlink(path) for path in links},
    }


class Moves:
    """From the paths of the start that saved to those of this one."""

    def __init__(self, record: dict[str, Any], folders: dict[str, str], working_folder: Path) -> None:
        self._record = record
        self._root = working_folder.resolve()
        self._old_root = record["working_folder"][1]
        self._moved = {
            record["folders"][name][1]: os.path.realpath(folder)
            for name, folder in folders.items()
            if name in record["folders"]
        }
        given = {record["folders"][name][0]: folder for name, folder in folders.items() if name in record["folders"]}
        pairs = {**dict(zip(record["working_folder"], map(str, (working_folder, self._root)))), **self._moved, **given}
        self._pairs = sorted(pairs.items(), key=lambda pair: -len(pair[0]))

    def path(self, text: str) -> str:
        for old, new in self._pairs:
            if text == old or text.startswith(old.rstrip("/") + "/"):
                return new.rstrip("/") + text[len(old.rstrip("/")) :] if old != new else text
        return text

    def apply(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.path(value)
        if type(value) is dict:
            return {self.apply(key): self.apply(item) for key, item in value.items()}
        return type(value)(map(self.apply, value)) if type(value) in (list, tuple) else value

    def restore_files(self, checkpoint: Path, restored: set[str]) -> None:
        """Call this once the outputs are back. `restored` names them."""
        for name in sorted(restored):
            source, target = self._root / name, Path(self.path(f"{self._old_root}/{name}")).resolve()
            if source != target and source.is_file() and self._old_root not in self._moved:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(str(source), str(target))
        for old, new in self._moved.items():
            emptied = self._root / os.path.relpath(old, self._old_root)
            is_inside = old.startswith(f"{self._old_root}/") and emptied not in (Path(new), *Path(new).parents)
            if is_inside and not workdir.files(emptied):
                shutil.rmtree(emptied, ignore_errors=True)
        for name, path in self._record["copies"].items():
            target = Path(self.path(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(checkpoint / name, target)
        for path, destination in self._record["links"].items():
            link = Path(self.path(path))
            if link.parent.is_dir() and not os.path.lexists(link):
                link.symlink_to(destination)


def is_outside(path: str, working_folder: str) -> bool:
    return Path(working_folder).resolve() not in Path(path).resolve().parents
