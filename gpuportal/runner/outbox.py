"""The job folder's stand-in where HTCondor's chirp is off.

HTCondor saves outbox/ in its spool at exit 85 and at an eviction, and sends it to the next start. The portal merges it
into the job folder. Pools differ, so a start that finds chirp on may be sent one too, and delivers it itself.
"""

from __future__ import annotations

import base64
import contextlib
import json
import re
import threading
from dataclasses import asdict, dataclass
from pathlib import Path

from . import checkpoints
from .folder import JobFolder, LocalFolder, remove_tree

NAME = "outbox"
CONTENTS = "contents"
FEED = "live.txt"
FEED_BYTES = 24 << 20  # beyond which its older half goes
LINE_BYTES = 12 << 10
CHUNK_BYTES = 1 << 20

_STREAM = re.compile(r"starts/([0-9]+)/(journal|log)-0\.[a-z]+")
_SEQUEL = "sequel.json"
_RESULT = "result.json"


class Outbox(LocalFolder):
    """Also repeats the log and the journal in one file with a fixed name, which is all that condor_tail can read."""

    durable = False

    def __init__(self, here: Path) -> None:
        remove_tree(here / NAME / "incoming")
        super().__init__(here / NAME)
        for name in ("keep", "requests", "replies", "work"):
            (self._root / name).mkdir(exist_ok=True)
        self._feed = here / FEED
        self._feeding = threading.Lock()

    def checkpoint_roots(self, here: Path) -> list[Path]:
        return [self._root / "checkpoints", here / "checkpoints"]

    def write_at(self, name: str, offset: int, data: bytes) -> None:
        stream = _STREAM.fullmatch(name)
        if stream is None:
            super().write_at(name, offset, data)
            return
        with self._feeding:
            super().write_at(name, offset, data)
            with contextlib.suppress(OSError):  # the outbox still has it
                self._repeat(stream[1], stream[2], offset, data)

    def close(self) -> None:
        """List what is whole, since HTCondor returns this outbox on top of whatever an earlier exit left."""
        with contextlib.suppress(OSError):
            self._feed.write_bytes(b"")  # it would only be sent back too
        paths = [*self._root.glob("checkpoints/*"), *self._root.glob(f"starts/*/{_RESULT}")]
        (self._root / CONTENTS).write_text("".join(f"{path.relative_to(self._root)}\n" for path in paths))

    def _repeat(self, start: str, kind: str, offset: int, data: bytes) -> None:
        """A line gives both files' sizes, so that a reader of the feed's end can tell whether it has missed any."""
        sizes = {
            "journal": _size(self._root / "starts" / start / "journal-0.jsonl"),
            "log": _size(self._root / "starts" / start / "log-0.txt"),
        }
        with self._feed.open("ab") as feed:
            for sent in range(0, len(data), LINE_BYTES):
                sizes[kind] = offset + sent
                encoded = base64.b64encode(data[sent : sent + LINE_BYTES]).decode()
                feed.write(f"{start} {sizes['journal']} {sizes['log']} {kind} {encoded}\n".encode())
        if _size(self._feed) > FEED_BYTES:
            self._feed.write_bytes(self._feed.read_bytes()[FEED_BYTES // 2 :].partition(b"\n")[2])


@dataclass(frozen=True)
class Sequel:
    """What the runner is to do when HTCondor runs it again after exit 85: go on with a start, or only exit.

    It lies outside the outbox, so it never reaches another node.
    """

    start: int
    exit_status: int | None

    def leave(self, here: Path) -> None:
        (here / _SEQUEL).write_text(json.dumps(asdict(self)))

    @classmethod
    def take(cls, here: Path) -> Sequel | None:
        try:
            sequel = cls(**json.loads((here / _SEQUEL).read_bytes()))
        except FileNotFoundError:
            return None
        (here / _SEQUEL).unlink()
        return sequel


def deliver(here: Path, folder: JobFolder, record: str) -> None:
    """Empty the outbox into the job folder, whose files may be newer. `record` is the submission's folder there."""
    root = here / NAME
    saved = [name for _, _, name in reversed(checkpoints.listed(root / "checkpoints"))]
    if saved:
        folder.make_folder(f"{record}/brought")
    for name in saved:
        if not folder.exists(f"{record}/brought/{name}"):  # one that has been there may have been pruned since
            _publish(root, f"checkpoints/{name}", folder)
            folder.make_folder(f"{record}/brought/{name}")
        remove_tree(here / "checkpoints" / name)
        (root / "checkpoints" / name).rename(here / "checkpoints" / name)
    for start in sorted(root.glob("starts/*")):
        _deliver_start(root, start.name, folder)
    for name in ("starts", "work", "incoming"):
        remove_tree(root / name)


def _deliver_start(root: Path, number: str, folder: JobFolder) -> None:
    start = f"starts/{number}"
    folder.make_folder(start)
    present = folder.names(start)
    if _RESULT in present:
        return
    for path in sorted((root / start).iterdir()):
        name = f"{start}/{path.name}"
        if _STREAM.fullmatch(name):
            with path.open("rb") as source:
                offset = source.seek(folder.size(name) if path.name in present else 0)
                for chunk in iter(lambda: source.read(CHUNK_BYTES), b""):
                    folder.write_at(name, offset, chunk)
                    offset += len(chunk)
        elif path.name != _RESULT and path.suffix != ".part":
            _publish(root, name, folder)
    if (root / start / _RESULT).exists():
        if (root / "work" / number).exists():
            _publish(root, f"work/{number}", folder)
        _publish(root, f"{start}/{_RESULT}", folder)


def _publish(root: Path, name: str, folder: JobFolder) -> None:
    """The portal may be doing the same from the spool."""
    if folder.exists(name):
        return
    draft = "incoming/outbox-" + name.replace("/", "-")
    _copy(root / name, draft, folder)
    try:
        folder.rename(draft, name)
    except OSError:
        if not folder.exists(name):
            raise
        folder.remove(draft)


def _copy(source: Path, name: str, folder: JobFolder) -> None:
    if source.is_dir():
        folder.make_folder(name)
        for child in sorted(source.iterdir()):
            _copy(child, f"{name}/{child.name}", folder)
    else:
        folder.put(source, name)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
