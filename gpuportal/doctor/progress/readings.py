"""Printed times that cannot be taken at their word."""

from dataclasses import dataclass, field
from typing import Any

WINDOW = 4  # seconds; a bar's clock shows whole ones


@dataclass
class PlainTimes:
    """Finds out what a bare "time: 12.3" means: one step, the steps since the last line, or all so far."""

    meaning: str = ""  # "each" or "total"
    steps_each: int = 1
    sounds_total: bool = False  # by its name, such as "elapsed"
    rises: int = 3  # since the last fall
    gone: int = 0  # steps or epochs since the last reading
    # Until that is known, all readings; then the last. Each is the value, the counter, and what `Pace._add` needs.
    readings: list[list[Any]] = field(default_factory=list)

    def add(self, reading: list[Any], is_sure: bool, may_be_several: bool) -> list[list[Any]]:
        """Returns the readings that can now be understood, with the seconds of one step or epoch first."""
        last = self.readings[-1] if self.readings else None
        if self.meaning == "total" and last and reading[1] > last[1]:
            # A total may start again with each epoch, but it does not fall often.
            if reading[0] < last[0] and self.rises < 3:
                self.meaning = "each"
            self.rises = 0 if reading[0] < last[0] else self.rises + 1
        if self.meaning:
            self.readings = [reading]
            return self._understood(last, reading)
        self.readings.append(reading)
        gone = reading[1] - last[1] if last else 0
        # A running total grows about in step with the counter.
        if is_sure or (last and gone > 0 and reading[0] - last[0] <= 0.3 * last[0] * gone / max(1, last[1])):
            if may_be_several and gone >= 10 and reading[0] > 2:
                self.steps_each = gone
            return self.settle("each")
        return self.settle("total") if len(self.readings) == 4 else []

    def settle(self, meaning: str) -> list[list[Any]]:
        self.meaning = meaning
        waiting, self.readings = self.readings, self.readings[-1:]
        return [one for pair in zip([None, *waiting], waiting, strict=False) for one in self._understood(*pair)]

    def _understood(self, last: list[Any] | None, reading: list[Any]) -> list[list[Any]]:
        if self.meaning == "each":
            return [[reading[0] / self.steps_each, max(reading[2], self.steps_each), *reading[3:]]]
        if last and reading[1] > last[1] and reading[0] > last[0]:
            return [[(reading[0] - last[0]) / (reading[1] - last[1]), *reading[2:]]]
        return []


@dataclass
class BarRates:
    """Checks a bar's rate against its clock.

    The rate is smoothed, so it is far off for a while after a validation, a resumed run's jump or a sudden slowdown.
    """

    since: list[float] = field(default_factory=list)  # the clock and the step when the window began
    is_doubted: bool = False
    is_paused: bool = False

    def check(self, seconds: float, elapsed: float, step: int) -> float | None:
        """The seconds of a step, or None while they are not known."""
        if not self.since or elapsed < self.since[0] or step < self.since[1]:
            self.since, self.is_doubted, self.is_paused = [elapsed, step], False, False
        passed, gone = elapsed - self.since[0], step - self.since[1]
        if self.is_paused and gone:
            self.since, self.is_doubted, self.is_paused = [elapsed, step], True, False
        elif gone and passed >= WINDOW:
            self.since, self.is_doubted = [elapsed, step], not 0.6 < seconds * gone / passed < 1.6
            return passed / gone if self.is_doubted else seconds
        return None if self.is_doubted else seconds

    def pause(self, step: int | None) -> None:
        if self.since and step is not None:
            self.since[1], self.is_paused = step, True
