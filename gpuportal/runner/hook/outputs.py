"""Keep the files that the script writes in its checkpoints, and put them back in the next start's working folder."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tarfile
from pathlib import Path
from typing import IO, Any

from .. import checkpoints, workdir
from ..exchange import Plan
from ..names import inside
from . import packing
from .report import Reporter
from .writers import Writers

ARCHIVE = checkpoints.FIT_OUTPUTS
LEAST_ROOM_BYTES = 256_000_000
MOST_FILES = 2000
# The script writes again whatever it wrote before the fit, such as a downloaded data set. A little of it is kept even
# so: its names may hold the time, and a job that starts from the checkpoint may want its labels or settings.
EARLIER_BYTES, MOST_EARLIER_FILES = 1_000_000, 100


class Workspace:
    """The working folder, through all of a Python's fit calls."""

    def __init__(self, plan: Plan, reporter: Reporter) -> None:
        self.folder = Path(plan.working_folder)
        self.inputs = plan.inputs
        self.reporter = reporter
        self.writers = Writers(self.folder)
        self.restored: set[str] = set()
        self._uploads = uploads_folder(plan)
        self._digests: dict[str, str | None] = {}

    def upload_digest(self, name: str) -> str | None:
        """Of the file as the user gave it, which the script may have changed since. None if the user gave none."""
        if name not in self._digests:
            is_upload = name in self.inputs and (self._uploads / name).is_file()
            self._digests[name] = checkpoints.measure(self._uploads / name)["sha256"] if is_upload else None
        return self._digests[name]


def uploads_folder(plan: Plan) -> Path:
    return Path(plan.working_folder).parents[1] / "inputs"


def _small_ones(sizes: dict[str, int]) -> list[str]:
    """A top folder's files go together, or a job that starts from them could take part of a data set for the whole."""
    groups: dict[str, list[str]] = {}
    for name in sizes:
        groups.setdefault(name.partition("/")[0], []).append(name)
    kept: list[str] = []
    room = EARLIER_BYTES
    for size, names in sorted((sum(sizes[name] for name in names), names) for names in groups.values()):
        if size <= room and len(kept) + len(names) <= MOST_EARLIER_FILES:
            kept += names
            room -= size
    return kept


class Outputs:
    """The files of one fit call."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.folder
        self._workspace = workspace
        self._writers = workspace.writers
        self._before = workdir.files(self.folder)

    def save(self, checkpoint: Path, state_bytes: int, contents: packing.Contents) -> dict[str, Any]:
        """Write the archive, and return what `restore` needs to know about it."""
        self._writers.flush()
        entries = workdir.entries(self.folder)
        now = {name: [each.st_size, each.st_mtime_ns] for name, each in entries.items() if stat.S_ISREG(each.st_mode)}
        fresh = workdir.changed(now, self._before)
        written = workdir.changed(now, self._workspace.inputs)
        earlier = _small_ones({name: size for name, (size, _) in written.items() if name not in fresh})
        limit = room = max(LEAST_ROOM_BYTES, 2 * state_bytes)
        kept: workdir.Listing = {}
        for name in sorted(fresh, key=lambda name: -now[name][1]) + earlier:
            if now[name][0] <= room and len(kept) < MOST_FILES:
                kept[name] = now[name]
                room -= now[name][0]
        left_out = sorted(set(fresh) - set(kept))
        if left_out:
            self._workspace.reporter.notice(
                f"A checkpoint keeps at most {limit // 1_000_000} MB and {MOST_FILES} of the files that the script "
                f"writes, newest first. An eviction would lose {len(left_out)} of them, such as {left_out[0]}.",
                topic="outputs left out",
            )
        if kept or contents:
            packing.pack(self.folder, kept, self._writers.names(), checkpoint / ARCHIVE, contents)
        removed = sorted(set(self._before) - set(now))
        touched = (name for name in (*fresh, *removed) if name in self._workspace.inputs)
        return {
            "fresh": sorted(fresh),
            "left_out": left_out,
            "removed": removed,
            "folders": [name for name, status in entries.items() if stat.S_ISDIR(status.st_mode)],
            "uploads": {name: self._workspace.upload_digest(name) for name in touched},
        }

    def corrected_uploads(self, record: dict[str, Any]) -> set[str]:
        """The user's new files that a restore would overwrite or remove."""
        then = record.get("uploads", {})
        touched = (*record["fresh"], *record["removed"])
        return {name for name in touched if self._workspace.upload_digest(name) not in (None, then.get(name))}

    def restore(self, checkpoint: Path, record: dict[str, Any], uploads: set[str], crowded: bool) -> None:
        """`uploads` are left alone. If another Python trains at the same time, so is all that it may have written."""
        self._writers.flush()
        spared = set(uploads)
        if set(record["fresh"]) & set(self._before):
            spared |= self._writers.names_in_other_processes()
        if crowded:
            written = workdir.changed(workdir.files(self.folder), self._workspace.inputs)
            spared |= set(written) - self._writers.names() - self._workspace.restored
        for name in filter(self._is_own, set(record["removed"]) - spared):
            with contextlib.suppress(FileNotFoundError):
                (self.folder / name).unlink()
        for name in filter(self._is_own, record["folders"]):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        if record["left_out"]:
            self._workspace.reporter.notice(
                f"{len(record['left_out'])} of the files that the script wrote, such as {record['left_out'][0]}, did "
                f"not fit in checkpoint {checkpoint.name} and are not restored."
            )
        if not (checkpoint / ARCHIVE).exists():
            return
        fresh = set(record["fresh"]) - spared
        with tarfile.open(checkpoint / ARCHIVE) as archive:
            for member in archive:
                content = archive.extractfile(member) if self._is_own(member.name) else None
                if content and (member.name in fresh or not os.path.lexists(self.folder / member.name)):
                    self._write(member, content)

    def _is_own(self, name: str) -> bool:
        """Not where a link is now, such as to a dataset that the job was given when it was resumed."""
        path = inside(self.folder, name)
        return path is not None and not path.is_symlink()

    def _write(self, member: tarfile.TarInfo, content: IO[bytes]) -> None:
        path = self.folder / member.name
        path.parent.mkdir(parents=True, exist_ok=True)
        # In place and truncated last, because the script may have the file open or mapped.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, member.mode), "wb") as target:
            shutil.copyfileobj(content, target)
            target.truncate()
        os.utime(path, (member.mtime, member.mtime))
        self._writers.move_to_end(path)
        self._workspace.restored.add(member.name)
