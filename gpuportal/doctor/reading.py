"""All that one log shows: its progress, the causes that it names, and what its numbers give away."""

import re
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from gpuportal.doctor import advice, amounts, slowdown
from gpuportal.doctor.causes import CauseReader
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.progress import News, Point, Progress, ProgressReader, Timing

PATIENCE_SECONDS = 20.0
NAN_LOSS, SLOW_DATA = "nan-loss", "slow-data-loading"
WAITING_SHARE = 0.5
LEAST_WAIT_SECONDS = 0.02  # a tiny model waits for any loader
FEWEST_WAITS, MOST_WAITS = 3, 21
_NAN = re.compile(r"(?i)\b(?:nans?|infinity|finite)\b")
_OOM_WARNING = b"CUDA_ERROR_OUT_OF_MEMORY"


@dataclass
class Numbers:
    """`waits` are the latest steps' times, each with its wait for data."""

    watches: dict[str, slowdown.Watch] = field(default_factory=dict)
    waits: list[tuple[float, float]] = field(default_factory=list)
    waits_cover: float = 0
    has_oom_warning: bool = False
    tail: str = ""


@dataclass(frozen=True)
class Saved:
    progress: dict[str, Any] | None = None
    causes: dict[str, Any] | None = None
    numbers: Numbers = field(default_factory=Numbers)


class Reading:
    """A symptom must last for `patience` seconds of training to count."""

    def __init__(self, saved: Saved | None = None, patience: float = PATIENCE_SECONDS) -> None:
        saved = saved or Saved()
        self._progress, self._causes = ProgressReader(saved.progress), CauseReader(saved.causes)
        self._numbers, self._patience = saved.numbers, patience

    def save(self) -> Saved:
        return Saved(self._progress.state(), self._causes.state(), self._numbers)

    @property
    def progress(self) -> Progress:
        return self._progress.progress

    @property
    def has_oom_warning(self) -> bool:
        return self._numbers.has_oom_warning

    def feed(self, data: bytes, time: float | None = None) -> list[Point]:
        """`time`: when it was printed, if that is known."""
        numbers, keep = self._numbers, len(_OOM_WARNING)
        joint = bytes.fromhex(numbers.tail) + data[:keep]
        numbers.has_oom_warning = numbers.has_oom_warning or _OOM_WARNING in joint or _OOM_WARNING in data
        numbers.tail = (data if len(data) >= keep else joint)[-keep:].hex()
        self._causes.feed(data)
        return self._take(self._progress.feed(data), time)

    def finish(self) -> list[Point]:
        return self._take(self._progress.finish(), None)

    def new_start(self) -> None:
        """What an earlier run of the script printed explains nothing about this one."""
        self._progress.new_start()
        self._causes, self._numbers = CauseReader(), Numbers()

    def findings(self, exit_code: int | None) -> list[Finding]:
        """The root cause first. None stands for a job that is held, refused or still running."""
        episode = next((each for each in self.episodes() if each.factor >= slowdown.CERTAIN), None)
        slower = episode.finding("", advice.SLOWDOWN) if episode else None
        named, lost = self.named(exit_code), self.nan_loss(exit_code is not None)
        if lost and exit_code and not named and _NAN.search(self._causes.last_exception()):
            lost = replace(lost, fatal=True)  # such as a metric that refuses what the model now puts out
        found = [*named, lost, self.slow_data(), slower]
        by_cause = {finding.cause: finding for finding in reversed(found) if finding}
        return sorted(
            (finding for finding in found if finding and by_cause[finding.cause] is finding),
            key=lambda finding: not finding.fatal,
        )

    def named(self, exit_code: int | None) -> list[Finding]:
        return self._causes.findings(exit_code)

    def episodes(self) -> list[slowdown.Episode]:
        return slowdown.episodes(self._numbers.watches)

    def nan_loss(self, has_ended: bool) -> Finding | None:
        progress = self.progress
        return nan_loss(progress.nan_since, progress.nan_line) if is_lost(progress.nan_reports, has_ended) else None

    def slow_data(self) -> Finding | None:
        waits = self._numbers.waits
        if len(waits) < FEWEST_WAITS or self._numbers.waits_cover < self._patience / 2:
            return None
        step, wait = median(step for step, _ in waits), median(wait for _, wait in waits)
        if wait < LEAST_WAIT_SECONDS or median(wait / step for step, wait in waits) < WAITING_SHARE:
            return None
        return slow_data(step, wait, "")

    def _take(self, news: News, time: float | None) -> list[Point]:
        for timing in news.timings:
            if 1e-9 < timing.seconds < 1e9:
                self._time(timing, time)
        return news.points

    def _time(self, timing: Timing, time: float | None) -> None:
        numbers, covers = self._numbers, max(timing.covers, timing.seconds)
        if timing.unit not in numbers.watches:
            numbers.watches[timing.unit] = slowdown.Watch(timing.unit)
        elif timing.data_seconds is not None:  # the first step waits for the loader to start
            numbers.waits = [*numbers.waits[1 - MOST_WAITS :], (timing.seconds, timing.data_seconds)]
            numbers.waits_cover += covers
        report = slowdown.Report(timing.seconds, covers, timing.place, timing.clock, time)
        numbers.watches[timing.unit].add(report, str(timing.run), self._patience)


def is_lost(nan_reports: int, has_ended: bool) -> bool:
    """One NaN can be an overflow that mixed precision then skips."""
    return nan_reports >= (1 if has_ended else 2)


def nan_loss(since: str, evidence: str) -> Finding:
    title = f"The loss has been NaN or infinite{f' since {since}' if since else ''}, so the model learns nothing."
    return Finding(NAN_LOSS, False, title, evidence, advice.NAN_LOSS)


def slow_data(step: float, wait: float, more: str) -> Finding:
    wait = min(wait, step)
    evidence = f"A step takes {amounts.seconds(step)}, of which {amounts.seconds(wait)} is spent waiting for data."
    title = f"The input pipeline is the bottleneck: training waits for data {wait / step:.0%} of the time."
    return Finding(SLOW_DATA, False, title, f"{evidence} {more}".strip(), advice.SLOW_DATA)
