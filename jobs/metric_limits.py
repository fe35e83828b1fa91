"""Keep a job's metrics within their limits, and say on its timeline what is left out. Use with the job locked."""

from collections.abc import Mapping, Sequence

from django.conf import settings

from jobs import series
from jobs.models import Event, Job, Series
from jobs.transitions import record


def append(
    job: Job,
    points: Mapping[str, Sequence[series.Point]],
    source: str = Series.Source.HOOK,
    axis: str = Series.Axis.EPOCH,
) -> None:
    if not points:
        return
    rows = list(job.series.values_list("name", "source", "axis", "points"))
    names = {row[0] for row in rows if row[1:3] == (source, axis)}
    room = max(0, settings.MAX_METRIC_POINTS - sum(row[3] for row in rows))
    kept, has_more_names, has_more_points = {}, False, False
    for name, new in points.items():
        if name not in names and len(names) >= settings.MAX_METRICS:
            has_more_names = True
            continue
        has_more_points |= len(new) > room
        if fitting := new[:room]:
            names.add(name)
            kept[name], room = fitting, room - len(fitting)
    if kept:
        series.append(job, kept, source, axis)
    if has_more_names:
        note_more_names(job, settings.MAX_METRICS)
    if has_more_points:
        most = f"{settings.MAX_METRIC_POINTS:,}"
        _note(
            job,
            f"The portal keeps {most} points of a job's metrics, so charts and comparisons stop here.",
        )


def note_more_names(job: Job, most: int) -> None:
    _note(job, f"The portal keeps up to {most:,} of a job's metrics, and leaves out any others.")


def _note(job: Job, text: str) -> None:
    if not job.events.filter(kind=Event.Kind.NOTICE, text=text).exists():
        record(job, Event.Kind.NOTICE, text)
