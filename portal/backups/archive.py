"""The backup's file: a plain tar that begins with its header, and ends with the checksums of all before them."""

import contextlib
import hashlib
import io
import json
import re
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from django.core.management.base import CommandError
from pydantic import BaseModel, ValidationError

from jobs import storage

FORMAT = 1
HEADER, DATABASE, KEY, ENDING, SUMS = "backup.json", "database", "secret-key", "ending.json", "SHA256SUMS"
FOLDERS = ("artifacts", "datasets", "inputs", "job-data")
PIECE_BYTES = 1 << 20

_FILE = re.compile(rf"({'|'.join(FOLDERS)})(/(?!\.\.?(/|$))[^/\\\x00-\x1f]+){{1,2}}")
_LARGEST_RECORD_BYTES = 256 << 20


class Header(BaseModel):
    format: int = FORMAT
    version: str
    created: str
    database: str
    migrations: list[tuple[str, str]]
    key_digest: str


class Ending(BaseModel):
    """Of the files that the database names, those `lacking` are absent or short, and the `void` ones wrong."""

    lacking: list[str] = []
    void: list[str] = []
    deleted_jobs: list[int] = []


class Measured:
    """Reads exactly `size` bytes. A tar's header has promised them, so zeros stand in for any that vanish."""

    def __init__(self, content: IO[bytes], size: int) -> None:
        self._content, self._left = content, size
        self.digest = hashlib.sha256()
        self.is_whole = True

    def read(self, count: int = -1) -> bytes:
        count, data = self._left if count < 0 else min(count, self._left), b""
        if self.is_whole:
            try:
                data = self._content.read(count)
            except storage.Unavailable:
                raise
            except OSError:
                pass
        self.is_whole &= len(data) == count
        data = data.ljust(count, b"\0")
        self._left -= count
        self.digest.update(data)
        return data


class Writer:
    """`sums` is an empty file, in which the checksums wait."""

    def __init__(self, file: IO[bytes], sums: IO[bytes], header: Header) -> None:
        self._tar = tarfile.TarFile(fileobj=file, mode="w", copybufsize=PIECE_BYTES, encoding="utf-8")
        self._sums = sums
        self.add_bytes(HEADER, header.model_dump_json(indent=1).encode())

    def add(self, name: str, content: IO[bytes], size: int) -> Measured:
        if not _is_allowed(name):
            raise CommandError(f"The database names the file {name!r}, which a backup cannot hold.")
        measured = self._put(name, content, size)
        self._sums.write(_line(name, measured))
        return measured

    def add_bytes(self, name: str, data: bytes) -> None:
        self.add(name, io.BytesIO(data), len(data))

    def finish(self, ending: Ending) -> None:
        self.add_bytes(ENDING, ending.model_dump_json(indent=1).encode())
        size = self._sums.tell()
        self._sums.seek(0)
        self._put(SUMS, self._sums, size)
        self._tar.close()

    def _put(self, name: str, content: IO[bytes], size: int) -> Measured:
        member, measured = tarfile.TarInfo(name), Measured(content, size)
        member.size, member.mode, member.mtime = size, 0o600, int(time.time())
        self._tar.addfile(member, measured)
        self._tar.members.clear()  # type: ignore[attr-defined]  # or it keeps every header in memory
        return measured


def check(path: Path) -> tuple[Header, Ending, str]:
    """Read all of it. Returns its header, its ending, and its secret key if it has one."""
    records: dict[str, bytes] = {}
    headers: list[Header] = []

    def note(name: str, content: IO[bytes]) -> None:
        if name in (HEADER, ENDING, KEY, DATABASE):
            records[name] = content.read(0 if name == DATABASE else _LARGEST_RECORD_BYTES)
        if name == HEADER:
            headers.append(_header(path, records[name]))  # now, since a later format may go on in another way

    read(path, note)
    try:
        if DATABASE not in records:
            raise KeyError(DATABASE)
        return headers[0], Ending.model_validate_json(records[ENDING]), records.get(KEY, b"").decode()
    except (KeyError, ValueError):
        raise _damaged(path, "a part of it is missing") from None


def read(path: Path, take: Callable[[str, IO[bytes]], object]) -> None:
    """Show `take` each member in turn. Only at the end is it known whether they were right."""
    expected, seen = hashlib.sha256(), set[str]()
    with _opened(path) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            name = member.name
            if not seen and name != HEADER:
                raise _foreign(path)
            if member.type != tarfile.REGTYPE or member.issparse() or name in seen or not _is_allowed(name):
                raise _damaged(path, f"it holds {name[:200]!r}, which no backup does")
            seen.add(name)
            content = tar.extractfile(member)
            assert content
            measured = Measured(content, member.size)
            while measured.read(PIECE_BYTES):
                pass
            if name == SUMS:
                if measured.digest.digest() != expected.digest() or tar.next():
                    raise _damaged(path, "it does not match its checksums")
                return
            expected.update(_line(name, measured))
            content.seek(0)
            take(name, content)
    raise _damaged(path, "it ends early") if seen else _foreign(path)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        tar = tarfile.TarFile(path, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except tarfile.TarError:
        raise _foreign(path) from None
    with tar:
        try:
            yield tar
        except tarfile.TarError:
            raise _damaged(path, "it ends early") from None


def _header(path: Path, data: bytes) -> Header:
    try:
        fields: Any = json.loads(data)
        if fields["format"] > FORMAT:
            raise CommandError(
                f"{path} has format {fields['format']}, and this gpuportal reads up to {FORMAT}. Upgrade it first."
            )
        return Header.model_validate(fields)
    except (ValidationError, ValueError, LookupError, TypeError):
        raise _damaged(path, "its header cannot be read") from None


def _is_allowed(name: str) -> bool:
    return name in (HEADER, DATABASE, KEY, ENDING, SUMS) or bool(_FILE.fullmatch(name) and name.isprintable())


def _line(name: str, measured: Measured) -> bytes:
    return f"{measured.digest.hexdigest()}  {name}\n".encode()


def _damaged(path: Path, how: str) -> CommandError:
    return CommandError(f"{path} is damaged: {how}. Use another copy, or an earlier backup.")


def _foreign(path: Path) -> CommandError:
    return CommandError(f"{path} is not a file that `gpuportal backup` made. If it is compressed, unpack it first.")
