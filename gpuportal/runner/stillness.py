"""Tell whether a script that a warning killed was in the middle of writing its files.

Slurm kills it in the same instant as it warns the runner, so the answer must come from looks taken before.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections import deque
from pathlib import Path

from . import family, workdir
from .workspace import Workspace

SAVE_NS = 5_000_000_000  # files written this shortly before the newest are taken for parts of one save


class Stillness:
    def __init__(self, workspace: Workspace, clock: Path) -> None:
        self._workspace = workspace
        self._folder = workspace.folder
        self._prefix = f"{os.path.realpath(workspace.folder)}/"
        self._clock = clock  # a file beside the folder: a file server has its own time
        # Two, because the last look may have seen a dying process whose files were closed already.
        self._looks: deque[tuple[int, dict[str, bool]]] = deque(maxlen=2)
        self._logs: set[str] = set()
        self._began = 0
        self._before: workdir.Listing = {}

    def begin(self) -> None:
        """Call before each run of the script."""
        self._looks.clear()
        self._logs.clear()
        self._before = self._workspace.outputs()
        with contextlib.suppress(OSError):
            self._began = self._now()

    def look(self, processes: list[family.Process]) -> None:
        with contextlib.suppress(OSError):
            now = self._now()
            written: dict[str, bool] = {}
            for process in processes:
                for path, is_log in family.written_files(process.pid).items():
                    if path.startswith(self._prefix):
                        name = path[len(self._prefix) :]
                        written[name] = is_log and written.get(name, True)
            self._looks.append((now, written))
            self._logs.update(name for name, is_log in written.items() if is_log)

    def has_written(self) -> bool:
        """Whether it has made or changed more than logs, which are no progress."""
        return any(
            status.st_ctime_ns > self._began and stat.S_ISREG(status.st_mode) and name not in self._logs
            for name, status in workdir.entries(self._folder).items()
        )

    def has_saved_again(self) -> bool:
        """Whether each file of its last save has been written anew, perhaps under another number.

        A script may count each epoch in one file and save its weights only as it exits, or remove what it has loaded.
        """
        newest = max((mtime for _, mtime in self._before.values()), default=0)
        last_save = {name for name, (_, mtime) in self._before.items() if newest - mtime <= SAVE_NS} - self._logs
        written = workdir.changed(self._workspace.outputs(), self._before)
        return set(map(_without_numbers, last_save)) <= set(map(_without_numbers, written))

    def was_still(self) -> bool:
        """Whether nothing but logs was open for writing at the last two looks, or has changed since the first."""
        if len(self._looks) < 2 or not all(is_log for _, written in self._looks for is_log in written.values()):
            return False
        since, logs = self._looks[0]
        entries = {**workdir.entries(self._folder), "": self._folder.stat()}
        return all(
            status.st_ctime_ns < since or (name in logs and stat.S_ISREG(status.st_mode))
            for name, status in entries.items()
        )

    def _now(self) -> int:
        self._clock.touch()
        return self._clock.stat().st_mtime_ns


def _without_numbers(name: str) -> str:
    return re.sub("[0-9]+", "0", name)
