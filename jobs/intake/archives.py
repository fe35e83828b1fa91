"""Unpack a zip or a tar, within limits on what it holds and on the work of reading it."""

import bz2
import gzip
import lzma
import os
import re
import stat
import struct
import sys
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

from django.core.exceptions import ValidationError

from jobs import units
from jobs.intake.spool import Spool
from jobs.intake.trees import LONGEST_PATH, PROJECT, Purpose, Tree, Unpacked, opened
from jobs.intake.uploads import Upload

MOST_CPU_SECONDS = 120
# Where the limits are a dataset's, these two give more time and a larger index.
_BYTES_PER_CPU_SECOND = 5 << 20
_ZIP_INDEX_BYTES_PER_FILE = 400

_CHUNK = 1 << 20
# The libraries read each of these into memory whole.
_LARGEST_ZIP_INDEX = 16 << 20
_LARGEST_TAR_HEADER = 32 << 10

_MARKS = {
    "zip": rb"PK(?:\x03\x04|\x05\x06)",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "split zip": rb"PK\x07\x08",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "LZ4": rb"\x04\x22\x4d\x18",
    "compress (.Z)": rb"\x1f\x9d",
}
_TAR_STREAMS: dict[str, Callable[[IO[bytes]], Any]] = {
    "tar": lambda content: content,
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, ValueError, IndexError, OverflowError, NotImplementedError, RecursionError, OSError),
)


def is_archive(upload: Upload) -> bool:
    """Whether `unpack` knows its kind, if only to refuse it. PyTorch's and Keras's model files are zips too."""
    return _kind(upload) is not None


def unpack(upload: Upload, most_bytes: int, most_files: int, purpose: Purpose = PROJECT) -> Unpacked:
    kind = _kind(upload)
    tree = Tree(f"“{upload.name}”", most_bytes, most_files, purpose)
    seconds = MOST_CPU_SECONDS if purpose is PROJECT else max(MOST_CPU_SECONDS, most_bytes / _BYTES_PER_CPU_SECOND)
    if not upload.size:
        raise ValidationError(f"{tree.label} is empty. Pack the {tree.noun} again.")
    if kind != "zip" and kind not in _TAR_STREAMS:
        what = f"a {kind} archive, which the portal cannot unpack" if kind else "not an archive"
        raise ValidationError(f"{tree.label} is {what}. Pack the {tree.noun} as one .zip or .tar.gz.")
    with opened(upload) as content:
        try:
            if kind == "zip":
                index = max(_LARGEST_ZIP_INDEX, _ZIP_INDEX_BYTES_PER_FILE * most_files)
                _read_zip(_Metered(content, tree, index, seconds), tree)
            else:
                # Clutter is not kept, but a tar has to be read through it.
                most = 2 * most_bytes + upload.size + 4096 * most_files + (16 << 20)
                _read_tar(_TarStream(_TAR_STREAMS[kind](content), tree, most, seconds), tree)
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno:  # our disk's fault: a decompressor's error has no number
                raise
            raise ValidationError(
                f"{tree.label} is truncated or corrupt. Pack the {tree.noun} again, "
                "and upload it once that has finished."
            ) from error
    return tree.finish()


def _kind(upload: Upload) -> str | None:
    with opened(upload) as content:
        head = content.read(tarfile.RECORDSIZE + 1)
    if _starts_a_tar(head) or (len(head) in (1024, tarfile.RECORDSIZE) and not any(head)):
        return "tar"
    kind = next((kind for kind, mark in _MARKS.items() if re.match(mark, head)), None)
    return kind or ("tar" if head[257:265] in (b"ustar\x0000", b"ustar  \0") else None)


def _starts_a_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


class _Metered:
    """What a library reads through, so that no archive makes it read without end."""

    def __init__(self, content: IO[bytes], tree: Tree, allowance: int, seconds: float) -> None:
        self.allowance = allowance
        self._content = content
        self._tree = tree
        self._seconds = seconds
        self._deadline = time.thread_time() + seconds

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._content.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._content.seek(offset, whence)
        except OSError as error:
            raise OSError("no such offset") from error

    def read(self, size: int = -1) -> bytes:
        if time.thread_time() > self._deadline:
            raise self._tree.too_large(f"takes more than {units.duration(self._seconds)} to unpack")
        data = self._content.read(min(size, self.allowance + 1) if size >= 0 else self.allowance + 1)
        self.allowance -= len(data)
        if self.allowance < 0:
            raise self._tree.too_large("has a list of members, or a header, that is too large to read")
        return data


class _TarStream(_Metered):
    """Goes only forward, and by reading, so that what is skipped counts."""

    def __init__(self, content: IO[bytes], tree: Tree, most: int, seconds: float) -> None:
        super().__init__(content, tree, sys.maxsize, seconds)
        self.last_read = b""
        self._most = most

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset < self.tell():
            raise tarfile.ReadError("a member of negative size")
        allowance, self.allowance = self.allowance, sys.maxsize
        while self.tell() < offset and self.read(min(offset - self.tell(), _CHUNK)):
            pass
        self.allowance = allowance
        return self.tell()

    def read(self, size: int = -1) -> bytes:
        self.last_read = super().read(size)
        if self.tell() > self._most:
            raise self._tree.too_large(f"unpacks to more than {units.size(self._most)}, counting clutter")
        return self.last_read


def _read_tar(stream: _TarStream, tree: Tree) -> None:
    spool = Spool()
    stream.allowance = _LARGEST_TAR_HEADER
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8")
    except tarfile.ReadError:
        if stream.tell() > tarfile.BLOCKSIZE or b"ustar" in stream.last_read:
            raise
        raise ValidationError(
            f"{tree.label} holds no tar: it is one compressed file, or corrupt. "
            f"Pack the {tree.noun} as a .zip or .tar.gz."
        ) from None
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header in memory
        stream.allowance = sys.maxsize
        name, guessed = _decoded(member.name.encode(errors="surrogateescape"))
        if (path := tree.admit(name)) is not None:
            if guessed:
                tree.guessed_names.append(path)
            if member.isdir():
                tree.add_folder(path)
            elif member.issym() or member.islnk():
                tree.add_link(path, _decoded(member.linkname.encode(errors="surrogateescape"))[0], member.islnk())
            elif member.isreg() and (content := archive.extractfile(member)):
                tree.add_file(spool.add(path, _counted(content, tree)))
            else:
                raise _special(tree, path)
        stream.allowance = _LARGEST_TAR_HEADER
    # tarfile takes a missing or damaged header for the end, and stops before the compressor's checksum.
    if stream.last_read != bytes(tarfile.BLOCKSIZE) or any(stream.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("no end mark")
    stream.seek(sys.maxsize)


def _read_zip(stream: _Metered, tree: Tree) -> None:
    spool = Spool()
    with zipfile.ZipFile(cast(IO[bytes], stream)) as archive:
        stream.allowance = sys.maxsize
        for member in archive.infolist():
            # With a damaged length, an entry swallows the next one, and zipfile does not count them.
            if b"PK\x01\x02" in member.comment + member.extra:
                raise zipfile.BadZipFile("entries overlap")
            name, guessed = _zip_name(member)
            if (path := tree.admit(name)) is None:
                continue
            if guessed:
                tree.guessed_names.append(path)
            mode = member.external_attr >> 16 if member.create_system in (3, 19) else 0  # Unix, macOS
            if name.endswith(("/", "\\")) or stat.S_ISDIR(mode) or member.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY:
                if member.file_size:
                    raise zipfile.BadZipFile("a folder with content")
                tree.add_folder(path)
                continue
            if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFLNK):
                raise _special(tree, path)
            if member.flag_bits & 1:
                raise tree.fault(path, f"is encrypted. Pack the {tree.noun} without a password")
            # zipfile puts no bound on the memory that bzip2 and LZMA members take, and reads no others.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise tree.fault(path, "is compressed by a method other than Deflate. Use that, or make a .tar.gz")
            with archive.open(member) as content:
                if stat.S_ISLNK(mode):
                    tree.add_link(path, _decoded(content.read(LONGEST_PATH + 1))[0])
                else:
                    tree.add_file(spool.add(path, _counted(content, tree)))


def _zip_name(member: zipfile.ZipInfo) -> tuple[str, bool]:
    if member.flag_bits & 0x800:
        return member.orig_filename, False
    raw = member.orig_filename.encode("cp437")
    # Some Windows programs add the name in UTF-8, as an extra field that carries the plain name's checksum.
    at = member.extra.find(b"\x01" + struct.pack("<L", zlib.crc32(raw)))
    if at >= 4 and member.extra[at - 4 : at - 2] == b"up":
        raw = member.extra[at + 5 : at + int.from_bytes(member.extra[at - 2 : at], "little")] or raw
    return _decoded(raw)


def _decoded(name: bytes) -> tuple[str, bool]:
    """The name, and whether it is a guess: Windows writes its own code page, and does not say which."""
    try:
        return name.decode(), False
    except UnicodeDecodeError:
        return name.decode("cp850"), True


def _counted(content: IO[bytes], tree: Tree) -> Iterator[bytes]:
    while chunk := content.read(_CHUNK):
        tree.count_bytes(len(chunk))
        yield chunk


def _special(tree: Tree, path: str) -> ValidationError:
    return tree.fault(path, "is a device, a pipe or the like, not a file. Leave it out")
