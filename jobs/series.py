"""A job's metrics over its epochs, or its steps."""

import math
import struct
from collections.abc import Mapping, Sequence

from django.conf import settings

from jobs import disk
from jobs.models import Job, Series

Point = tuple[float, float | None]
_PACKED = struct.Struct("<dd")


def append(
    job: Job, points: Mapping[str, Sequence[Point]], source: str = Series.Source.HOOK, axis: str = Series.Axis.EPOCH
) -> None:
    known = {series.name: series for series in job.series.filter(source=source, axis=axis)}
    for name, new in points.items():
        if name not in known:
            if len(known) >= settings.MAX_METRICS:
                continue
            known[name] = job.series.create(name=name, source=source, axis=axis)
        series = known[name]
        data = b"".join(_PACKED.pack(x, math.nan if y is None else y) for x, y in new)
        disk.append(series.path, series.points * _PACKED.size, data)
        is_summed_up = series.last_x is not None or not series.points
        series.points += len(new)
        if not (is_summed_up and _extend_summary(series, new)):
            sum_up(series)
        series.save()


def sum_up(series: Series) -> None:
    """From its file. The row is not saved."""
    series.lowest = series.highest = series.last_x = series.last_y = None
    _extend_summary(series, points(series))


def _extend_summary(series: Series, new: Sequence[Point]) -> bool:
    """False if they go back, and so replace points that may have been the extremes."""
    for x, y in new:
        if series.last_x is not None and x < series.last_x:
            return False
        if x != series.last_x and (settled := series.last_y) is not None:
            series.lowest = settled if series.lowest is None else min(series.lowest, settled)
            series.highest = settled if series.highest is None else max(series.highest, settled)
        series.last_x, series.last_y = x, y if y is not None and math.isfinite(y) else None
    return True


def read(job: Job) -> dict[str, list[Point]]:
    return {series.name: points(series) for series in shown(job)}


def shown(job: Job) -> list[Series]:
    """One for each name: the hook's, or else the log's latest."""
    ranked = sorted(job.series.all(), key=lambda series: series.source == Series.Source.HOOK)
    return sorted({series.name: series for series in ranked}.values(), key=lambda series: order(series.name))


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


def points(series: Series) -> list[Point]:
    with series.path.open("rb") as file:
        data = file.read(series.points * _PACKED.size)
    found: list[Point] = []
    for x, y in _PACKED.iter_unpack(data):
        # A resumed job trains some epochs again, and those replace the ones that were lost.
        while found and found[-1][0] >= x:
            found.pop()
        found.append((int(x) if x.is_integer() else x, None if math.isnan(y) else y))
    return found
