"""Keep the files that the script writes in its checkpoints, and put them back in the next start's working folder."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import shutil
import stat
import tarfile
import weakref
from pathlib import Path
from typing import IO, Any

from .. import workdir
from .report import Reporter

ARCHIVE = "outputs.tar"
LEAST_ROOM_BYTES = 256_000_000
MOST_FILES = 2000
# The script writes again whatever it wrote before the fit, such as a downloaded data set. Small files are kept even
# so, since their names may hold the time.
EARLIER_FILE_BYTES = 1_000_000


class Outputs:
    """The files of one fit call."""

    def __init__(self, folder: Path, inputs: workdir.Listing, reporter: Reporter, writers: Writers) -> None:
        self.folder = folder
        self._inputs = inputs
        self._reporter = reporter
        self._writers = writers
        self._before = workdir.files(folder)

    def save(self, checkpoint: Path, state_bytes: int) -> dict[str, list[str]]:
        """Write the archive, and return what `restore` needs to know about it."""
        self._writers.flush()
        now = workdir.files(self.folder)
        fresh = workdir.changed(now, self._before)
        earlier = [
            name
            for name, (size, _) in workdir.changed(now, self._inputs).items()
            if name not in fresh and size <= EARLIER_FILE_BYTES
        ]
        limit = room = max(LEAST_ROOM_BYTES, 2 * state_bytes)
        kept: list[str] = []
        for name in sorted(fresh, key=lambda name: -now[name][1]) + earlier:
            if now[name][0] <= room and len(kept) < MOST_FILES:
                kept.append(name)
                room -= now[name][0]
        left_out = sorted(set(fresh) - set(kept))
        if left_out:
            self._reporter.notice(
                f"A checkpoint keeps at most {limit // 1_000_000} MB and {MOST_FILES} of the files that the script "
                f"writes, newest first. An eviction would lose {len(left_out)} of them, such as {left_out[0]}.",
                topic="outputs left out",
            )
        if kept:
            self._pack(kept, checkpoint / ARCHIVE)
        return {
            "fresh": sorted(fresh),
            "left_out": left_out,
            "removed": sorted(set(self._before) - set(now)),
            "folders": [name for name, status in workdir.entries(self.folder).items() if stat.S_ISDIR(status.st_mode)],
        }

    def restore(self, checkpoint: Path, record: dict[str, list[str]]) -> None:
        self._writers.flush()
        for name in record["removed"]:
            with contextlib.suppress(FileNotFoundError):
                (self.folder / name).unlink()
        for name in record["folders"]:
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        if record["left_out"]:
            self._reporter.notice(
                f"{len(record['left_out'])} of the files that the script wrote, such as {record['left_out'][0]}, did "
                f"not fit in checkpoint {checkpoint.name} and are not restored."
            )
        if not (checkpoint / ARCHIVE).exists():
            return
        fresh = set(record["fresh"])
        with tarfile.open(checkpoint / ARCHIVE) as archive:
            for member in archive:
                content = archive.extractfile(member)
                if content and (member.name in fresh or not os.path.lexists(self.folder / member.name)):
                    self._write(member, content)

    def _pack(self, names: list[str], target: Path) -> None:
        with tarfile.open(target, "w", format=tarfile.PAX_FORMAT, dereference=True) as archive:
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    archive.add(self.folder / name, name, recursive=False)

    def _write(self, member: tarfile.TarInfo, content: IO[bytes]) -> None:
        path = self.folder / member.name
        path.parent.mkdir(parents=True, exist_ok=True)
        # In place and truncated last, because the script may have the file open or mapped.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, member.mode), "wb") as target:
            shutil.copyfileobj(content, target)
            target.truncate()
        os.utime(path, (member.mtime, member.mtime))
        self._writers.move_to_end(path)


class Writers:
    """The script's file objects that are open for writing in its working folder, such as a log."""

    def __init__(self, folder: Path) -> None:
        self._prefix = f"{os.path.realpath(folder)}/"
        self._descriptors: dict[int, str] = {}
        self._objects: weakref.WeakSet[Any] = weakref.WeakSet()

    def flush(self) -> None:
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

    def _open_descriptors(self) -> dict[int, str]:
        found = {}
        for link in Path("/proc/self/fd").glob("*"):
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
