"""Keep many unpacked files in one temporary file, which goes away with the last of them."""

import io
import os
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, cast

from django.conf import settings

from jobs.intake.uploads import Upload


class Spool:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def add(self, name: str, chunks: Iterable[bytes]) -> Upload:
        start = self.file.tell()
        for chunk in chunks:
            self.file.write(chunk)
        self.file.flush()
        size = self.file.tell() - start
        return Upload(name, size, cast(IO[bytes], _Slice(self, start, size)))


class _Slice(io.BufferedIOBase):
    def __init__(self, spool: Spool, start: int, size: int) -> None:
        self._spool = spool
        self._start = start
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._size, self._position + size)
        chunks = []
        # One call reads at most 2 GB.
        while self._position < end and (
            chunk := os.pread(self._spool.file.fileno(), end - self._position, self._start + self._position)
        ):
            chunks.append(chunk)
            self._position += len(chunk)
        return b"".join(chunks)
