"""Files that are open for writing while they are saved or restored."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import stat
import weakref
from pathlib import Path
from typing import Any

from . import trackers


class Writers:
    """The script's file objects that are open for writing in its working folder, such as a log."""

    def __init__(self, folder: Path) -> None:
        self._prefix = f"{os.path.realpath(folder)}/"
        self._descriptors: dict[int, str] = {}
        self._objects: weakref.WeakSet[Any] = weakref.WeakSet()

    def flush(self) -> None:
        trackers.flush_events()
        descriptors = self._open_descriptors()
        # Searching the heap is slow with TensorFlow loaded, so it is done only when a file has been opened.
        if descriptors.items() - self._descriptors.items() or any(file.closed for file in self._objects):
            kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
            files = [item for item in gc.get_objects() if type(item) in kinds] if descriptors else []
            self._objects = weakref.WeakSet(file for file in files if _descriptor(file) in descriptors)
        self._descriptors = descriptors
        for file in self._objects:
            with contextlib.suppress(OSError, ValueError):
                file.flush()

    def move_to_end(self, path: Path) -> None:
        """Otherwise the script's next line would land on top of the restored ones."""
        for file in self._objects:
            if self._descriptors.get(_descriptor(file)) == os.path.realpath(path):
                file.seek(0, os.SEEK_END)

    def names(self) -> set[str]:
        """The files that were open at the last flush."""
        return {target[len(self._prefix) :] for target in self._descriptors.values()}

    def names_in_other_processes(self) -> set[str]:
        """Such as the log of a `tee`, which would write on top of what is restored."""
        processes = (path.name for path in Path("/proc").iterdir() if path.name.isdigit())
        targets = {target for process in processes for target in self._open_descriptors(process).values()}
        return {target[len(self._prefix) :] for target in targets} - self.names()

    def _open_descriptors(self, process: str = "self") -> dict[int, str]:
        found = {}
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{process}/fd").iterdir():
                with contextlib.suppress(OSError):
                    target = os.readlink(link)
                    if target.startswith(self._prefix) and link.lstat().st_mode & stat.S_IWUSR:
                        found[int(link.name)] = target
        return found


def _descriptor(file: Any) -> int:
    try:
        return int(file.fileno())
    except (OSError, ValueError, AttributeError):
        return -1
