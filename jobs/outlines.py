"""A long series in at most a thousand blocks, so that a chart need not read its points.

An outline's file is a cache. A block's record follows from committed points alone and never changes, so any process
may write the missing ones. Those past the committed points are not read, and the next append cuts them off.
"""

import contextlib
import math
import os
import struct
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path

from jobs.models import Series

Point = tuple[float, float | None]
PACKED = struct.Struct("<dd")
MOST_BLOCKS = 1000
FEWEST_BLOCKS = 125  # fewer would make a coarse line, so their points are read

_RECORD = struct.Struct("<7d")  # the last x, then the first, the lowest and the highest point
_Record = tuple[float, ...]
_EMPTY = (math.inf,) * 7


def is_outlined(points: int) -> bool:
    return points > 2 * MOST_BLOCKS


def read(series: Series, first: int, count: int) -> list[tuple[float, float]]:
    """Those of these stored points that no later one of them replaces. An unknown value is NaN."""
    with series.path.open("rb") as file:
        file.seek(first * PACKED.size)
        data = file.read(count * PACKED.size)
    found: list[tuple[float, float]] = []
    for point in PACKED.iter_unpack(data):
        # A resumed job trains some epochs again, and those replace the ones that were lost.
        while found and found[-1][0] >= point[0]:
            found.pop()
        found.append(point)
    return found


def plain(points: Iterable[tuple[float, ...]]) -> list[Point]:
    return [(int(x) if x.is_integer() else x, None if math.isnan(y) else y) for x, y in points]


def extend(series: Series, committed: int) -> None:
    """After an append to the `committed` points."""
    size = _block_size(series.points)
    had = _whole_blocks(committed, size)
    is_new = not is_outlined(committed) or _block_size(committed) != size
    if is_outlined(series.points) and (is_new or _whole_blocks(series.points, size) > had):
        with contextlib.suppress(FileNotFoundError):
            if _path(series, size).stat().st_size > had * _RECORD.size:
                os.truncate(_path(series, size), had * _RECORD.size)
        _records(series, size)
        if is_new and is_outlined(committed):
            _path(series, _block_size(committed)).unlink(missing_ok=True)


def points(series: Series) -> list[Point]:
    """The line's two ends, and the lowest and the highest point of each block."""
    size = _block_size(series.points)
    records = _records(series, size)
    tail = read(series, len(records) * size, series.points - len(records) * size)
    records.append(_record(tail))

    standing, limit = [], math.inf
    for number in reversed(range(len(records))):
        if (first_x := records[number][1]) < limit:
            standing.append((number, limit))
            limit = first_x
    found: dict[float, float] = {}
    for number, limit in reversed(standing):
        record = records[number]
        if len(standing) < FEWEST_BLOCKS or record[0] >= limit:
            stored = read(series, number * size, min(size, series.points - number * size))
            kept = [point for point in stored if point[0] < limit]
            if len(standing) < FEWEST_BLOCKS:
                found.update(kept)
                continue
            record = _record(kept)
        if not found:
            found[record[1]] = record[2]
        found[record[3]], found[record[5]] = record[4], record[6]
    found.update(tail[-1:])
    return plain(sorted(found.items()))


def _block_size(points: int) -> int:
    return 1 << max(0, (points - 1) // MOST_BLOCKS).bit_length()


def _whole_blocks(points: int, size: int) -> int:
    """A block is whole once a point follows it, since a log often prints its last point again."""
    return max(0, points - 1) // size


def _path(series: Series, size: int) -> Path:
    return series.path.with_suffix(f".outline-{size}")


def _records(series: Series, size: int) -> list[_Record]:
    path, wanted, data = _path(series, size), _whole_blocks(series.points, size), b""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        data = file.read(wanted * _RECORD.size)
    had = len(data) // _RECORD.size
    blocks = (read(series, number * size, size + 1)[:-1] for number in range(had, wanted))
    if missing := b"".join(_RECORD.pack(*_record(block)) for block in blocks):
        # A full disk must not keep anyone from reading.
        with contextlib.suppress(OSError), os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as cache:
            cache.seek(had * _RECORD.size)
            cache.write(missing)
            cache.flush()
            os.fsync(cache.fileno())
    return list(_RECORD.iter_unpack(data[: had * _RECORD.size] + missing))


def _record(block: list[tuple[float, float]]) -> _Record:
    if not block:
        return _EMPTY
    known = [point for point in block if not math.isnan(point[1])] or block[:1]
    return (block[-1][0], *block[0], *min(known, key=itemgetter(1)), *max(known, key=itemgetter(1)))
