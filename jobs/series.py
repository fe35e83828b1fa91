"""A job's metrics over its epochs, or its steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings

from jobs import disk, outlines, prepared
from jobs.models import Job, Series

Point = outlines.Point
LINE_POINTS = 2000
PAGE_POINTS = 8000  # of all of a job's lines together, unless that would leave each too few
FEWEST_POINTS = 400
_OF_JOB = prepared.Query(lambda job: Series.objects.filter(job=job))


def append(
    job: Job, points: Mapping[str, Sequence[Point]], source: str = Series.Source.HOOK, axis: str = Series.Axis.EPOCH
) -> None:
    known = {series.name: series for series in _OF_JOB.rows(job.pk) if (series.source, series.axis) == (source, axis)}
    for name, new in points.items():
        if name not in known:
            if len(known) >= settings.MAX_METRICS:
                continue
            known[name] = job.series.create(name=name, source=source, axis=axis)
        series = known[name]
        data = b"".join(outlines.PACKED.pack(x, math.nan if y is None else y) for x, y in new)
        disk.append(series.path, series.points * outlines.PACKED.size, data)
        is_summed_up = series.last_x is not None or not series.points
        series.points += len(new)
        outlines.extend(series, series.points - len(new))
        if not (is_summed_up and _extend_summary(series, new)):
            sum_up(series)
        prepared.save(series)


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


def charts(job: Job) -> dict[str, Any]:
    lines = shown(job)
    most = min(LINE_POINTS, max(FEWEST_POINTS, PAGE_POINTS // max(1, len(lines))))
    return {
        "series": [[each.name, line(each, most)] for each in lines],
        "axes": {each.name: each.axis for each in lines},
    }


def line(series: Series, most: int) -> list[Point]:
    """As `thin` of its points, at a cost that does not grow with their number."""
    return thin(outlines.points(series) if outlines.is_outlined(series.points) else points(series), most)


def shown(job: Job) -> list[Series]:
    """One for each name: the hook's, or else the log's latest."""
    ranked = sorted(_OF_JOB.of(job), key=lambda series: series.source == Series.Source.HOOK)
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
    return outlines.plain(outlines.read(series, 0, series.points))
