"""A job's metrics over its epochs."""

import math
import struct
from collections.abc import Mapping, Sequence

from django.conf import settings

from jobs import disk
from jobs.models import Job, Series

Point = tuple[float, float | None]
_PACKED = struct.Struct("<dd")


def append(job: Job, points: Mapping[str, Sequence[Point]]) -> None:
    known = {series.name: series for series in job.series.all()}
    for name, new in points.items():
        if name not in known:
            if len(known) >= settings.MAX_METRICS:
                continue
            known[name] = job.series.create(name=name)
        series = known[name]
        data = b"".join(_PACKED.pack(x, math.nan if y is None else y) for x, y in new)
        disk.append(series.path, series.points * _PACKED.size, data)
        series.points += len(new)
        series.save()


def read(job: Job) -> dict[str, list[Point]]:
    return {series.name: _points(series) for series in sorted(job.series.all(), key=lambda series: order(series.name))}


def order(name: str) -> tuple[bool, str, int]:
    """The loss first, and each validation metric after its training twin."""
    base = name.removeprefix("val_")
    return base != "loss", base, len(name)


def thin(points: list[Point], most: int) -> list[Point]:
    """About `most` points that keep the line's ends, peaks and troughs."""
    if len(points) <= most:
        return points
    width = math.ceil(len(points) / (most // 2))
    kept = {0, len(points) - 1}
    for first in range(0, len(points), width):
        bucket = [(y, index) for index, (_, y) in enumerate(points[first : first + width], first) if y is not None]
        kept.update((min(bucket)[1], max(bucket)[1]) if bucket else (first,))
    return [points[index] for index in sorted(kept)]


def _points(series: Series) -> list[Point]:
    with series.path.open("rb") as file:
        data = file.read(series.points * _PACKED.size)
    points: list[Point] = []
    for x, y in _PACKED.iter_unpack(data):
        # A resumed job trains some epochs again, and those replace the ones that were lost.
        while points and points[-1][0] >= x:
            points.pop()
        points.append((int(x) if x.is_integer() else x, None if math.isnan(y) else y))
    return points
