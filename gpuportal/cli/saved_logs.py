"""Read a log as people keep it: compressed, with a byte-order mark, or as PowerShell's UTF-16."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import IO, cast

UNREADABLE = (OSError, EOFError, zlib.error)
CHUNK_BYTES = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    """In UTF-8, or as they are. A log copied from a web page or a mail has no-break spaces."""
    if cast(io.BufferedReader, file).peek(2).startswith(b"\x1f\x8b"):
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    chunk = file.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    encoding = _wide_encoding(chunk)
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    while chunk:
        yield (decoder.decode(chunk).encode() if decoder else chunk).replace("\xa0".encode(), b" ")
        chunk = file.read(CHUNK_BYTES)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = (head[first:2000:2] for first in (0, 1))
    for zeros, letters, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if 2 * zeros.count(0) > len(zeros) and 10 * letters.count(0) < len(letters):
            return encoding
    return None
