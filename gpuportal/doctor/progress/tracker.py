"""Follows training from line to line."""

import math
from dataclasses import dataclass, field
from typing import Any

from gpuportal.doctor.progress import reports
from gpuportal.doctor.progress.headings import Headings
from gpuportal.doctor.progress.metrics import Metrics
from gpuportal.doctor.progress.names import Name
from gpuportal.doctor.progress.pace import Pace
from gpuportal.doctor.progress.phases import Phases
from gpuportal.doctor.progress.position import Position
from gpuportal.doctor.progress.reports import Report
from gpuportal.doctor.progress.results import News, Point, Progress
from gpuportal.doctor.progress.tables import Tables

SLOW_SECONDS = 2


@dataclass
class Tracker:
    """Its fields and its parts' are the reader's state, so they hold only what JSON gives back unchanged."""

    position: Position = field(default_factory=Position)
    metrics: Metrics = field(default_factory=Metrics)
    pace: Pace = field(default_factory=Pace)
    phases: Phases = field(default_factory=Phases)
    tables: Tables = field(default_factory=Tables)
    headings: Headings = field(default_factory=Headings)
    all_epochs: int | None = None  # as announced before training
    all_steps: int | None = None
    in_quote: bool = False  # among the indented lines under an error or a warning
    rank: int | None = None  # the process that may go back
    counter: str = ""  # the kind that the step came from
    names_epochs: bool = False  # rather than only counting them in a bar
    divisor: int = 0  # of all the unnamed counts so far
    uncounted: int = 0
    points: list[list[Any]] = field(default_factory=list)

    def read(self, raw: bytes) -> bool:
        line = reports.clean(raw)
        told = False
        for _ in range(3):
            if not line:
                break
            report = reports.read(line)
            tail = report.layout.tail
            if tail:
                report.line = line[:tail]
            told |= self._read(report, raw)
            raw = line = line[tail:] if tail else b""
        return told

    def _read(self, report: Report, raw: bytes) -> bool:
        line = report.line
        body = line[report.layout.body :]
        if row := self.tables.rewrite(body):
            report = reports.read(line[: report.layout.body] + row)
        elif not report.layout.pairs and report.epoch is None and self.tables.note_header(body):
            return False
        layout = report.layout
        if "all_epochs" in layout.counts or "all_steps" in layout.counts:
            self.all_epochs = report.count("all_epochs") or self.all_epochs
            self.all_steps = report.count("all_steps") or self.all_steps
        self.in_quote = layout.kind == "foreign" or (self.in_quote and line[:2] == b"  " and layout.kind != "report")
        if self.in_quote:
            return False
        if layout.kind in ("", "setting"):
            self.headings.note_other(is_setting=bool(layout.kind))
            if layout.phase and not layout.kind:
                self.phases.evaluating = "" if layout.phase == "train" else layout.phase
            return False
        if layout.kind == "heading" and not self.headings.believe(report, self.position):
            return False
        if not (layout.is_convincing or self.position.has_begun or (self.headings.waiting and report.times)):
            return False
        return self._follow(report, raw)

    def is_slow(self) -> bool:
        return (self.pace.step_seconds or self.pace.epoch_seconds or 0) >= SLOW_SECONDS

    def _follow(self, report: Report, raw: bytes) -> bool:
        layout, position, phases = report.layout, self.position, self.phases
        found = report.metrics("")
        has_loss = any(name.rank for name, _ in found)
        if heading := self.headings.release(report):
            self._move(heading, [])
        if layout.counter == "bare" and has_loss and self._is_of_epochs(report, found):
            report.epoch, report.epochs, report.step, report.steps = report.step, report.steps, None, None
        phase = phases.judge(report, position, has_loss, self.all_steps)
        if not phase:
            return False
        if phase != "train":
            return self._follow_evaluation(report, phase)
        if has_loss and phases.unclaimed and not layout.bar:
            bar = reports.recall(phases.unclaimed)
            if counted := phases.claim(bar, report):
                self.names_epochs |= report.epoch is not None
                self._move(bar, [], counts_epochs=counted == "epochs")
        if not self._move(report, found):
            return False
        if b"train_runtime" in report.line:
            found = self._without_average(found)
        if not layout.bar and not has_loss and any(name.is_evaluation for name, _ in found):
            self.pace.pause(position)
        charted, loss = self.metrics.record(found, bool(layout.bar))
        if loss is not None and (self.metrics.nan_reports or not math.isfinite(loss)):
            is_counted = layout.kind != "loose" and (position.exact is None or report.step is not None)
            self.metrics.watch(loss, position.place(), is_counted, raw)
        if layout.bar and report.step == 0:
            charted = {}  # left over from the epoch before
        self._chart(charted, is_aside=report.step is None)
        return True

    def _is_of_epochs(self, report: Report, found: list[tuple[Name, float]]) -> bool:
        """A lone [3/50] counts epochs if a validation's result stands beside the loss."""
        is_lone = report.epoch is None and self.position.step is None and not self.names_epochs
        return is_lone and 0 < (report.steps or 0) <= 1000 and any(name.is_evaluation for name, _ in found)

    def _without_average(self, found: list[tuple[Name, float]]) -> list[tuple[Name, float]]:
        """The loss in Trainer's closing summary is the mean of the whole run."""
        if "loss" in self.metrics.values:
            self.metrics.values.update([(name.text, value) for name, value in found if name.rank == 3][:1])
        return [(name, value) for name, value in found if name.text not in self.metrics.values or not name.rank]

    def _follow_evaluation(self, report: Report, phase: str) -> bool:
        position = self.position
        self.pace.pause(position)
        self.phases.after_heading = False
        if report.layout.counter or not report.layout.pairs:
            self.phases.evaluating = phase
        if report.epoch is not None and report.step is None and not position.is_behind(report.epoch, None):
            self.pace.moved(position, position.set_epoch(report.epoch, report.epochs), 0)
        if report.layout.bar == "keras" and report.step != report.steps:
            return False
        found = report.metrics(phase)
        self._chart(self.metrics.record(found, False)[0], is_aside=True)
        return bool(found)

    def _move(self, report: Report, found: list[tuple[Name, float]], counts_epochs: bool = False) -> bool:
        """Take over the line's counters and times. Returns False for a line from a process that lags behind."""
        layout, position = report.layout, self.position
        is_over = False
        if counts_epochs or layout.bar == "epochs" or (layout.bar and self._counts_epochs(report)):
            is_over = self._read_as_epochs(report)
        elif "epoch" in layout.counts:
            self.names_epochs = True
        if report.step is not None and not self._is_own_counter(report):
            report.step = report.steps = None
        rank = report.count("rank")
        if position.is_behind(report.epoch, report.step):
            is_other = None not in (rank, self.rank) and rank != self.rank
            if is_other or position.is_straggler(report.epoch, report.epochs, report.step, report.steps):
                return False
        if self.rank is None and found:
            self.rank = rank
        epochs = steps = 0
        is_first = report.epoch is not None and (position.epoch is None or position.replays_epoch)
        has_results = any(name.is_result for name, _ in found)
        if report.epoch is not None:
            before = position.epoch
            is_heading = not (found or report.times or layout.counter)
            is_index = layout.total_is_index or self.all_epochs == (report.epochs or 0) + 1
            epochs = position.set_epoch(report.epoch, report.epochs, is_index, is_heading)
            if report.step is None:
                is_new = position.epoch != before or is_first or position.replays_step
                self.phases.after_heading = not has_results and (is_new or self.phases.after_heading)
                position.is_closed |= (has_results or bool(report.times)) and not layout.bar and position.exact is None
                position.is_closed |= is_over
            self.phases.evaluating = ""
        if report.step is not None:
            position.in_samples = self._counts_samples(report)
            steps = position.set_step(report.step, report.steps, report.epoch is not None, layout.counter == "global")
            self.counter = layout.counter
            self.phases.evaluating, self.phases.after_heading = "", False
            if layout.bar:
                self.phases.bar_total, self.phases.unclaimed, self.phases.totals = report.steps or 0, "", []
            if layout.bar == "keras" and position.is_complete and "step" in report.times:
                position.is_closed = position.epoch is not None
        elif layout.phase == "train":
            self.phases.evaluating = ""
        self.pace.moved(position, epochs or is_first, steps)
        if layout.throughput and (steps or epochs):
            self.pace.observe_throughput(report, position)
        if report.times or layout.clock:
            self.pace.observe(report, position)
        return True

    def _counts_epochs(self, bar: Report) -> bool:
        """A bar over the epochs need not say so."""
        total = bar.epochs or self.position.epochs or self.all_epochs
        if bar.layout.bar == "keras" or bar.steps != total or not total or total == self.phases.bar_total:
            return False
        return self.position.step is None and (bar.epoch is None or abs(bar.epoch - (bar.step or 0)) <= 1)

    def _read_as_epochs(self, bar: Report) -> bool:
        """Such a bar counts the epochs that are done. Where steps are shown too, they are of the next one.

        Returns whether the epoch that it names is over.
        """
        done, total = bar.step, bar.steps
        bar.step = bar.steps = None
        if "step" in bar.times:
            bar.times["epoch"] = bar.times.pop("step")
        bar.times.pop("elapsed", None)
        if bar.epoch is not None or self.names_epochs:
            self.all_epochs = total or self.all_epochs
        elif done is not None:
            bar.epoch, bar.epochs = max(1, min(done + (self.position.step is not None), total or done + 1)), total
        return bool(done and (done == total or self.position.step is None) and not self.names_epochs)

    def _is_own_counter(self, report: Report) -> bool:
        """Of two counters of steps, a bar's or that within the epoch is followed."""
        position, counter = self.position, report.layout.counter
        if not self.counter or counter == self.counter or counter == "bar" or position.replays_step:
            return True
        if counter == "index" or (counter == "global" and position.epoch is not None and position.scope != "global"):
            return False
        if self.counter == "bar" and report.steps != position.steps:
            return position.is_complete and position.is_global
        return True

    def _counts_samples(self, report: Report) -> bool:
        """An unnamed count is of samples if it runs very high, or moves by multiples of a batch."""
        counter = report.layout.counter
        is_timed = report.times.keys() & {"step", "data"} and not (counter == "doubtful" and (report.steps or 0) > 1e6)
        if counter not in ("bare", "doubtful") or is_timed:
            return counter == "samples"
        self.divisor = math.gcd(self.divisor, report.step or 0) if report.step != report.steps else self.divisor
        total = report.steps or 0
        if counter == "doubtful":
            return total >= 10000 or (total >= 500 and self.divisor % 8 == 0)
        return total >= 10000 and self.divisor % 32 == 0 and self.position.epoch is not None and self.divisor > 0

    def _chart(self, metrics: dict[str, float], is_aside: bool) -> None:
        if metrics and (place := self.position.locate(is_aside)):
            self.points.append([*place, metrics])
        elif "loss" in metrics:
            # Where nothing is counted, the losses are. A single one may be from before training.
            self.uncounted += 1
            if self.uncounted > 1:
                self.points.append(["step", float(self.uncounted), metrics])

    def new_start(self) -> None:
        self.pace.finish()
        self.position.new_start()
        self.metrics.forget_nan()
        self.phases = Phases(bar_total=self.phases.bar_total)
        self.headings, self.rank = Headings(), None

    def finish(self) -> None:
        self.pace.finish()

    def take_news(self) -> News:
        points, self.points = self.points, []
        return News([Point(*point) for point in points], self.pace.take_timings())

    def progress(self) -> Progress:
        position, metrics, pace = self.position, self.metrics, self.pace
        step, steps = (None, None) if position.in_samples else (position.step, position.steps)
        if step is not None and position.is_global and step <= (self.all_steps or 0):
            steps = steps or self.all_steps
        if not position.has_begun and self.phases.unclaimed:
            # Until more is known, an untitled bar that is under way is shown.
            bar = reports.recall(self.phases.unclaimed)
            if (
                not bar.layout.is_titled
                and bar.layout.counter == "bar"
                and bar.times
                and bar.step
                and bar.step != bar.steps
            ):
                step, steps = bar.step, bar.steps
        epochs = position.total
        if not epochs and position.number is not None and position.number <= (self.all_epochs or 0):
            epochs = self.all_epochs
        return Progress(
            epoch=position.number,
            epochs=epochs,
            step=step,
            steps=steps,
            is_global_step=step is not None and position.is_global,
            metrics=metrics.latest(),
            step_seconds=pace.step_seconds,
            epoch_seconds=pace.epoch_seconds,
            seconds_left=pace.seconds_left(position, epochs, steps),
            nan_reports=metrics.nan_reports,
            nan_since=metrics.nan_since,
            nan_line=metrics.nan_line,
        )
