"""Checksums of memory. They guard against accidents only, and must keep up with gigabytes at every capture."""

from __future__ import annotations

import sys
from binascii import crc32 as crc32
from typing import Any

FOLD_FROM = 1 << 16
WIDTH = 509  # in words; a prime, so that the rows of a data set do not line up with those of the fold
ROW = WIDTH * 8
_SAMPLES = 64


def memory(address: int, size: int) -> memoryview:
    """The caller keeps the owner of these bytes alive."""
    import ctypes

    if not size:
        return memoryview(bytearray())
    # ctypes keeps a class for every length of array, so one long class is cut to size.
    return memoryview((ctypes.c_char * (1 << size.bit_length())).from_address(address)).cast("B")[:size]


def checksum(view: Any) -> int:
    """Lay the words out in rows, and sum each row and column: unlike one sum, this notices a shuffle."""
    numpy = sys.modules.get("numpy")
    if len(view) < FOLD_FROM or numpy is None:
        return crc32(view)
    rows = len(view) // ROW
    words = numpy.frombuffer(view, numpy.int64, rows * WIDTH).reshape(rows, WIDTH)
    return folded(words.sum(1), words.sum(0), view[rows * ROW :])


def folded(rows: Any, columns: Any, rest: Any) -> int:
    return crc32(rest, crc32(columns)) << 32 | crc32(rows)


def sampled(view: memoryview) -> int:
    """For a file that is mapped read-only: the loop cannot change it, and it may be far larger than memory."""
    value = 0
    for start in range(0, len(view), max(len(view) // _SAMPLES, 4096)):
        value = crc32(view[start : start + 4096], value)
    return value


def of_text(text: str, start: int = 0) -> int:
    return crc32(text.encode("utf-8", "surrogatepass"), start)
