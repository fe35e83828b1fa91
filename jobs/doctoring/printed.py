"""Give a job the progress and the metrics that it has printed, where the runner's hook reports none."""

import math
from collections import defaultdict
from collections.abc import Sequence

from django.conf import settings

from gpuportal.doctor.progress import Point, Progress
from gpuportal.doctor.progress.metrics import MOST_METRICS
from gpuportal.runner import protection
from jobs import metric_limits, series
from jobs.models import Job, Series
from jobs.states import State

# Their hooks report all that their logs show.
_THOROUGH = (protection.KERAS, protection.LIGHTNING, protection.TRAINER)


def apply(job: Job, progress: Progress, points: Sequence[Point], is_hooked: bool) -> None:
    if job.is_trial or (is_hooked and job.protection.get("method") in _THOROUGH):
        return
    _chart(job, points)
    if len(progress.metrics) >= MOST_METRICS - 1:  # the log's reader is full, and takes no other name
        metric_limits.note_more_names(job, min(MOST_METRICS, settings.MAX_METRICS))
    metrics = {name: _finite(value) for name, value in progress.metrics.items()}
    if is_hooked:
        reported = set(job.series.filter(source=Series.Source.HOOK).values_list("name", flat=True))
        metrics |= {name: value for name, value in job.metrics.items() if name in reported}
        if progress.epoch == job.epoch and not progress.is_global_step and not job.outcome:
            job.step, job.steps = _count(progress.step), _count(progress.steps)
    elif progress.epoch or progress.step is not None:
        _place(job, progress, points)
    job.metrics = dict(list(metrics.items())[: settings.MAX_METRICS]) or job.metrics


def _place(job: Job, progress: Progress, points: Sequence[Point]) -> None:
    job.epoch, job.epochs = _count(progress.epoch), _count(progress.epochs)
    job.step, job.steps = _count(progress.step), _count(progress.steps)
    if job.state == State.RUNNING:
        job.seconds_left = progress.seconds_left and _finite(progress.seconds_left)
    if not job.epoch:
        return
    part = min(1, job.step / job.steps) if job.step is not None and job.steps else None
    if part is None or (progress.is_global_step and not job.epochs):
        done = next((point.x for point in reversed(points) if point.axis == "epoch"), job.epochs_done)
    else:
        done = part * job.epochs if progress.is_global_step and job.epochs else job.epoch - 1 + part
    job.epochs_done = min(max(done, job.epoch - 1), job.epoch)


def _chart(job: Job, points: Sequence[Point]) -> None:
    by_axis: dict[str, dict[str, list[series.Point]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        for name, value in point.metrics.items():
            by_axis[point.axis][name[:200]].append((point.x, _finite(value)))
    for axis, lines in by_axis.items():
        metric_limits.append(job, lines, Series.Source.LOG, axis)


def _count(value: int | None) -> int | None:
    return value if value is not None and 0 <= value < 2**31 else None


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
