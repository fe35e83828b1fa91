"""How long steps and epochs take, from what the log states or its clocks imply."""

from dataclasses import dataclass, field
from typing import Any

from gpuportal.doctor.progress.position import Position
from gpuportal.doctor.progress.readings import BarRates, PlainTimes
from gpuportal.doctor.progress.reports import Report
from gpuportal.doctor.progress.results import Timing

DAY = 86400
LONGEST_GAP = DAY - 7200  # a longer one is a clock that was put back
LINE_SECONDS = 3
# A better source silences a worse one, so that the timings of a run are all of one kind.
_WORTH = {"epoch clock": 1, "epoch plain": 2, "epoch stated": 3, "step clock": 4, "step plain": 5, "step stated": 6}


@dataclass
class Pace:
    step_seconds: float | None = None
    epoch_seconds: float | None = None
    printed_left: float | None = None
    run: int = 0
    changes: int = 0  # the position's, when last seen
    source: str = ""
    label: str = ""
    misses: int = 0  # timings from elsewhere since the source last gave one
    steps_gone: int = 0  # since the last stated time
    epochs_gone: int = 0
    step_clock: list[float] = field(default_factory=list)  # a time, and the step at that time
    epoch_clock: list[float] = field(default_factory=list)  # a time, the epoch, and whether at its turn
    step_times: PlainTimes = field(default_factory=PlainTimes)
    epoch_times: PlainTimes = field(default_factory=PlainTimes)
    bar_rates: BarRates = field(default_factory=BarRates)
    gathered: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # seconds, steps or epochs, data's seconds
    last_seconds: float = 0
    timings: list[list[Any]] = field(default_factory=list)

    def moved(self, position: Position, epochs: int, steps: int) -> None:
        if position.changes != self.changes:
            self.finish()
            self.changes, self.source, self.printed_left = position.changes, "", None
            self.step_clock, self.epoch_clock, self.step_times, self.epoch_times = [], [], PlainTimes(), PlainTimes()
            self.steps_gone, self.epochs_gone, self.bar_rates = 0, 0, BarRates()
        if epochs:
            self.step_clock = []  # validation and saving come between epochs
        self.steps_gone += steps
        self.epochs_gone += epochs
        self.step_times.gone += steps
        self.epoch_times.gone += epochs

    def pause(self, position: Position) -> None:
        """Something other than training is taking time."""
        self.step_clock = []
        self.bar_rates.pause(position.step)

    def observe(self, report: Report, position: Position) -> None:
        times, layout = report.times, report.layout
        if "left" in times:
            self.printed_left = times["left"]
        step = None if position.in_samples and "data" not in times else times.get("step")
        if "keras" in times and report.step is not None:
            # Keras rounds to whole seconds, so 1.4 s and 1.6 s would look like a doubling.
            is_rough = not step or step >= 1
            if report.step != report.steps and report.steps:
                if is_rough and times["keras"] >= 5 and report.steps > report.step:
                    step = times["keras"] / (report.steps - report.step)
            elif report.steps and times["keras"]:
                self.epoch_seconds = times["keras"]
                step = times["keras"] / report.steps if is_rough else step
        if "elapsed" in times and report.step is not None:
            step = step and self.bar_rates.check(step, times["elapsed"], report.step)
            if position.is_complete and not position.is_global:
                self.epoch_seconds = times["elapsed"] or None
        plain = times.get("took", times.get("plain", times.get("total")))
        is_of_step = report.step is not None or (report.epoch is None and position.has_stepped and position.is_global)
        if position.in_samples and report.step is not None:
            plain = None
        if step and (report.step is not None or report.epoch is None or not self.source):
            self.step_seconds = step
            if self.steps_gone or position.step is None:
                label = layout.bar or ("counted" if layout.counter else "apart")
                count = 1 if position.in_samples else self.steps_gone or 1
                self._add("step stated", label, step, count, times.get("data"), *_where(report, position))
                self.steps_gone = 0
        elif plain and is_of_step and not layout.bar and position.step is not None:
            self._observe_plain("step", plain, position.step, report, position)
        if epoch := times.get("epoch"):
            self.epoch_seconds = epoch
            if self.epochs_gone or position.epoch is None:
                self._add("epoch stated", "", epoch, self.epochs_gone or 1, None, *_where(report, position))
                self.epochs_gone = 0
        elif plain and not is_of_step and position.number is not None:
            self._observe_plain("epoch", plain, position.number, report, position)
        if layout.clock or ("elapsed" in times and "step" not in times):
            self._observe_clock(report, position)

    def observe_throughput(self, report: Report, position: Position) -> None:
        """For want of any other timing. It does not say how long it stands for, so a line counts as LINE_SECONDS."""
        if not self.source and (rate := report.throughput) > 0:
            self.timings.append([1 / rate, "item", None, LINE_SECONDS, *_where(report, position), position.changes])

    def _observe_plain(self, unit: str, seconds: float, counter: int, report: Report, position: Position) -> None:
        plain = self.step_times if unit == "step" else self.epoch_times
        gone, plain.gone = plain.gone, 0
        if not gone:
            return
        data = report.times.get("data")
        is_sure = data is not None or ("took" in report.times and (unit == "epoch" or gone == 1 == position.stride))
        reading = [seconds, counter, gone, data, *_where(report, position)]
        meaning = plain.meaning
        understood = plain.add(reading, is_sure, may_be_several=unit == "step" and data is None)
        if meaning and meaning != plain.meaning and self.source == f"{unit} plain":
            self.source = ""
        plain.sounds_total = "total" in report.times and not report.times.keys() & {"took", "plain"}
        if not plain.meaning and not plain.sounds_total:
            self._show(unit, seconds)
        elif not plain.meaning and len(plain.readings) > 1:
            before = plain.readings[-2]
            if counter > before[1] and seconds > before[0]:
                self._show(unit, (seconds - before[0]) / (counter - before[1]))
        for one in understood:
            self._show(unit, one[0])
            self._add(f"{unit} plain", "", *one)

    def _show(self, unit: str, seconds: float) -> None:
        if unit == "epoch":
            self.epoch_seconds = seconds
        elif self.source != "step stated":
            self.step_seconds = seconds

    def _observe_clock(self, report: Report, position: Position) -> None:
        is_stated = self.source in ("step stated", "step plain")
        if is_stated and (report.epoch is None or self.epoch_clock[1:2] == [position.number]):
            return
        now = report.time_of_day
        if now is not None and report.epoch is not None and position.number is not None:
            if self.epoch_clock and position.number > self.epoch_clock[1]:
                gone = position.number - self.epoch_clock[1]
                # The first line of the log may be from the middle of an epoch.
                is_whole = self.epoch_clock[2]
                seconds = (now - self.epoch_clock[0]) % DAY
                if is_whole and 0 < seconds < LONGEST_GAP and self.source not in ("epoch plain", "epoch stated"):
                    self.epoch_seconds = seconds / gone
                    if seconds >= 5 or now % 1:
                        self._add("epoch clock", "", seconds / gone, gone, None, *_where(report, position))
                self.epoch_clock = [now, position.number, 1]
            elif not self.epoch_clock:
                self.epoch_clock = [now, position.number, report.step is None]
        now = report.times.get("elapsed", now)
        if now is None or report.step is None or position.in_samples or is_stated:
            return
        if self.step_clock and report.step >= self.step_clock[1]:
            seconds, gone = (now - self.step_clock[0]) % DAY, report.step - self.step_clock[1]
            # A clock of whole seconds needs a longer stretch.
            if not gone or seconds < (1 if now % 1 else 5):
                return
            if seconds < LONGEST_GAP:
                self.step_seconds = seconds / gone
                self._add("step clock", "", seconds / gone, gone, report.times.get("data"), *_where(report, position))
        self.step_clock = [now, report.step]

    def _add(
        self, source: str, label: str, seconds: float, count: float, data: float | None, place: str, clock: str
    ) -> None:
        if (source, label) != (self.source, self.label):
            self.misses += 1
            is_alike = source.split()[0] == self.source.partition(" ")[0]
            if _WORTH[source] <= _WORTH.get(self.source, 0) and (self.misses < 20 or not is_alike):
                return
            self.source, self.label, self.gathered = source, label, [0.0, 0.0, 0.0]
            self.run += 1
        self.misses = 0
        if source == "step plain":
            # The time of one step in ten does not vouch for the other nine, unless the last one was as long.
            count = 1 + (count - 1) * min(1, (self.last_seconds or seconds) / seconds)
        self.last_seconds = seconds
        gathered = [0.0, 0.0, 0.0] if seconds * count >= 1 else self.gathered
        gathered[0] += seconds * count
        gathered[1] += count
        gathered[2] += (data or 0) * count
        if gathered[0] >= 1:
            is_exact = gathered[1] == count
            seconds = seconds if is_exact else gathered[0] / gathered[1]
            data = data if is_exact or data is None else gathered[2] / gathered[1]
            self.timings.append([seconds, source.split()[0], data, gathered[0], place, clock, self.run])
            self.gathered = [0.0, 0.0, 0.0]

    def finish(self) -> None:
        """Readings whose meaning is still open rose each time. Three of them make a running total; one says nothing."""
        for unit, plain in (("step", self.step_times), ("epoch", self.epoch_times)):
            if not plain.meaning and plain.readings:
                for one in plain.settle("total" if len(plain.readings) > 2 or plain.sounds_total else "each"):
                    self._show(unit, one[0])
                    self._add(f"{unit} plain", "", *one)

    def take_timings(self) -> list[Timing]:
        taken, self.timings = self.timings, []
        return [Timing(*timing) for timing in taken]

    def seconds_left(self, position: Position, epochs: int | None, steps: int | None) -> float | None:
        step_seconds, printed = self.step_seconds, self.printed_left
        rest = None
        if step_seconds and steps and position.step is not None and not position.in_samples:
            rest = max(0, steps - position.step) * step_seconds
        if position.is_global and (rest is not None or position.number is None):
            return rest if printed is None else printed
        whole = self.epoch_seconds
        if step_seconds and not position.in_samples and (length := steps or position.length):
            # An epoch's own time includes validation, but is out of date once the steps have slowed or sped up.
            whole = whole if whole and 0.7 < whole / (length * step_seconds) < 2 else length * step_seconds
        if epochs is None or whole is None or position.number is None:
            return printed if printed and (rest is None or printed > 1.5 * rest + 5) else None
        done = position.number - 1 + position.laps + (position.fraction() or 0)
        return max(0, epochs - done) * whole


def _where(report: Report, position: Position) -> tuple[str, str]:
    return position.place(), report.clock
