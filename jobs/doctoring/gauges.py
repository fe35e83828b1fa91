"""A job's telemetry over time. A line has few points however long the job runs, since old ones are merged."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpuportal.doctor.telemetry import Pace, Sample

MOST_POINTS = 240
MOST_LINES = 32  # in one chart
CHARTS = {
    "step": ("Time for a step", "s"),
    "epoch": ("Time for an epoch", "s"),
    "utilisation": ("GPU utilisation", "%"),
    "gpu_memory": ("GPU memory", "MB"),
    "cpus": ("CPUs in use", "cores"),
    "memory": ("Memory", "MB"),
}
# The number of a span of time, the sum of its known values, and their count.
Bucket = tuple[int, float, int]


@dataclass
class Line:
    chart: str
    label: str
    buckets: list[Bucket] = field(default_factory=list)

    def add(self, number: int, total: float, count: int) -> None:
        if self.buckets and self.buckets[-1][0] >= number:  # nodes' clocks can differ
            number, total_before, count_before = self.buckets.pop()
            total, count = total + total_before, count + count_before
        self.buckets.append((number, round(total, 6), count))


@dataclass
class Gauges:
    """Lines go by position among a start's nodes and GPUs, so that a start elsewhere continues them."""

    width: int = 1  # of a bucket, in seconds
    lines: list[Line] = field(default_factory=list)

    def add_sample(self, sample: Sample, position: int, nodes: int) -> None:
        node = f"node {position + 1}" if nodes > 1 else ""
        self.add("cpus", node or "script", sample.time, sample.cpus)
        self.add("memory", node or "script", sample.time, sample.memory_mb)
        prefix = f"{node}, GPU " if node else "GPU "
        for index, gpu in enumerate(sample.gpus or ()):
            self.add("utilisation", f"{prefix}{index}", sample.time, gpu.utilisation)
            self.add("gpu_memory", f"{prefix}{index}", sample.time, gpu.memory_mb)
        if sample.gpus is None:
            for line in [line for line in self.lines if line.label.startswith(prefix)]:
                self.add(line.chart, line.label, sample.time, None)

    def add_pace(self, pace: Pace) -> None:
        if pace.steps:
            self.add_timing(pace.unit, pace.time, pace.step_seconds / pace.steps)
            wait = None if pace.data_seconds is None else pace.data_seconds / pace.steps
            self.add(pace.unit, "waiting for data", pace.time, wait)

    def add_timing(self, unit: str, time: float, seconds: float) -> None:
        self.add(unit, f"whole {unit}", time, seconds)

    def add(self, chart: str, label: str, time: float, value: float | None) -> None:
        siblings = [line for line in self.lines if line.chart == chart]
        line = next((line for line in siblings if line.label == label), None)
        if line is None:
            if value is None or len(siblings) >= MOST_LINES:
                return
            self.lines.append(line := Line(chart, label))
        line.add(int(time // self.width), value or 0, value is not None)
        while len(line.buckets) > MOST_POINTS:
            self._coarsen()

    def interrupt(self) -> None:
        """No line joins one start to the next."""
        for line in self.lines:
            if line.buckets[-1][2]:
                line.add(line.buckets[-1][0] + 1, 0, 0)

    def charts(self) -> list[dict[str, Any]]:
        """Each point is a time in seconds since 1970, and a mean or None."""
        return [
            {"name": name, "title": title, "unit": unit, "lines": lines}
            for name, (title, unit) in CHARTS.items()
            if (lines := [[line.label, list(self._points(line))] for line in self.lines if line.chart == name])
        ]

    def _points(self, line: Line) -> Iterator[tuple[int, float | None]]:
        for number, total, count in line.buckets:
            yield number * self.width, round(total / count, 6) if count else None

    def _coarsen(self) -> None:
        self.width *= 2
        for line in self.lines:
            finer, line.buckets = line.buckets, []
            for number, total, count in finer:
                line.add(number // 2, total, count)
