"""An artifact's one file, written front to back and checked as it grows, so that its bytes are passed over once."""

import hashlib
import os
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from jobs import disk
from jobs.models import Artifact
from workers import records, staging
from workers.staging import Part

Sink = Callable[[bytes], None]
# Passes a part's bytes from an offset to its end.
Bring = Callable[[Part, int, Sink], None]

_PACKED, _SUM = "packed.part", "sum.part"
_READ_BYTES = 1 << 20
_WRITE_BACK_BYTES = 32 << 20


def path(artifact: Artifact) -> Path:
    """A checkpoint is a tar of its manifest and its parts. Anything else is its only part."""
    is_tar = artifact.kind == Artifact.Kind.CHECKPOINT
    return artifact.staging / _PACKED if is_tar else staging.parts(artifact)[0].file


def checksum(artifact: Artifact) -> records.Checksum | None:
    """None unless `pack` has ended, and its file is still there."""
    try:
        size, sha256 = (artifact.staging / _SUM).read_text().split()
        is_whole = path(artifact).stat().st_size == int(size) and len(sha256) == 64
    except (FileNotFoundError, ValueError):
        return None
    return records.Checksum(int(size), sha256) if is_whole else None


def pack(artifact: Artifact, bring: Bring | None = None) -> records.Checksum:
    """Go on from what an earlier call left. A part comes from its own file, and what that lacks from `bring`."""
    (artifact.staging / _SUM).unlink(missing_ok=True)
    target = path(artifact)
    with target.open("a+b") as file:
        writer = _Writer(file)
        for piece in _layout(artifact):
            if isinstance(piece, bytes):
                writer.put(piece)
            else:
                _add(writer, piece, bring, is_all=piece.file == target)
        whole = writer.finish()
    disk.append(artifact.staging / _SUM, 0, f"{whole.size} {whole.sha256}".encode())
    return whole


def abandon(artifact: Artifact) -> None:
    """Free the room of a tar that was begun from parts, all of which are here."""
    if checksum(artifact) is None:
        (artifact.staging / _PACKED).unlink(missing_ok=True)


def _layout(artifact: Artifact) -> Iterator[bytes | Part]:
    parts = staging.parts(artifact)
    if artifact.kind != Artifact.Kind.CHECKPOINT:
        yield parts[0]
        return
    manifest = (artifact.staging / records.MANIFEST).read_bytes()
    members: list[tuple[str, int, bytes | Part]] = [(records.MANIFEST, len(manifest), manifest)]
    members += [(part.name, part.checksum.size, part) for part in parts]
    for name, size, content in members:
        header = tarfile.TarInfo(f"{artifact.folder_name}/{name}")
        header.size, header.mtime = size, int(artifact.created.timestamp())
        yield from (header.tobuf(), content, bytes(-size % tarfile.BLOCKSIZE))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _add(writer: "_Writer", part: Part, bring: Bring | None, is_all: bool) -> None:
    own = writer.digest if is_all else hashlib.sha256()
    first, size = writer.size, part.checksum.size

    def sink(data: bytes) -> None:
        writer.write(data)
        if not is_all:
            own.update(data)

    while data := writer.reuse(min(first + size - writer.size, _READ_BYTES)):
        if not is_all:
            own.update(data)
    if not is_all and part.file.exists():
        with part.file.open("rb") as file:
            file.seek(writer.size - first)
            while data := file.read(min(first + size - writer.size, _READ_BYTES)):
                sink(data)
    if bring and writer.size < first + size:
        bring(part, writer.size - first, sink)
    if records.Checksum(writer.size - first, own.hexdigest()) != part.checksum:
        raise staging.Damaged(f"{part.name} does not match its checksum.")


class _Writer:
    """Reads what the file has for as long as that is right, and appends from there on."""

    def __init__(self, file: IO[bytes]) -> None:
        self.size = 0
        self.digest = hashlib.sha256()
        self._file = file
        self._written_back = 0

    def reuse(self, most: int) -> bytes:
        data = self._peek(most)
        self._count(data)
        return data

    def put(self, data: bytes) -> None:
        if self._peek(len(data)) == data:
            self._count(data)
        else:
            self._file.truncate(self.size)
            self.write(data)

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._count(data)
        if self.size - self._written_back >= _WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
            # Linux starts writing these pages at once, so the last fsync has little left to wait for.
            os.posix_fadvise(self._file.fileno(), self._written_back, 0, os.POSIX_FADV_DONTNEED)
            self._written_back = self.size

    def finish(self) -> records.Checksum:
        self._file.truncate(self.size)
        os.fsync(self._file.fileno())
        return records.Checksum(self.size, self.digest.hexdigest())

    def _peek(self, most: int) -> bytes:
        self._file.flush()
        return os.pread(self._file.fileno(), most, self.size)

    def _count(self, data: bytes) -> None:
        self.digest.update(data)
        self.size += len(data)
