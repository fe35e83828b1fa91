"""Where training is: the counters as printed, and the place on a chart's axis that they stand for."""

import math
from dataclasses import dataclass, field

from gpuportal.doctor.progress.results import Unit

MOST_FITS = 50


@dataclass
class Position:
    epoch: int | None = None  # as printed
    epochs: int | None = None
    from_zero: bool = False
    total_is_index: bool = False  # as in "Epoch 0/9"
    exact: float | None = None  # epochs done, where the log prints 1.5
    step: int | None = None
    steps: int | None = None
    in_samples: bool = False
    scope: str = ""  # "epoch" or "global", once an epoch's turn has shown whether the step starts again
    stride: int = 0  # from the step before to this one
    first_step: int = 0  # the global step when this epoch began
    length: int | None = None  # the steps seen in the previous epoch
    has_stepped: bool = False  # in this epoch
    is_closed: bool = False  # this epoch's summary has been printed
    laps: int = 0  # passes begun since the epoch's number was printed
    epoch_offset: float = 0
    step_offset: int = 0
    furthest: float = 0  # on the axis of epochs
    fits: list[list[float]] = field(default_factory=list)  # of each: its total of epochs, or 0, and its offset
    replays_epoch: bool = False  # a new start has not yet printed its first epoch
    replays_step: bool = False
    # Counts each time that the work of a step may have changed.
    changes: int = 0

    @property
    def number(self) -> int | None:
        """The epoch as a person counts."""
        return None if self.epoch is None else max(1, self.epoch + self.from_zero)

    @property
    def total(self) -> int | None:
        return self.epochs and self.epochs + self.total_is_index

    @property
    def has_begun(self) -> bool:
        return self.epoch is not None or self.step is not None

    @property
    def is_global(self) -> bool:
        return self.epoch is None or self.scope == "global"

    @property
    def is_complete(self) -> bool:
        return self.steps is not None and self.step == self.steps

    def place(self) -> str:
        parts = [f"epoch {self.number}"] if self.epoch is not None else []
        if self.has_stepped and not self.in_samples:
            parts.append(f"step {self.step}")
        return ", ".join(parts)

    def is_behind(self, epoch: float | None, step: int | None) -> bool:
        if epoch is not None and self.epoch is not None and math.ceil(epoch) != self.epoch:
            return epoch < self.epoch and not self.replays_epoch
        return step is not None and self.has_stepped and step < (self.step or 0) and not self.replays_step

    def is_straggler(self, epoch: float | None, epochs: int | None, step: int | None, steps: int | None) -> bool:
        """Whether these counters are only just behind, as when several processes print."""
        if not self.is_behind(epoch, step) or (epochs and epochs != self.epochs) or (steps and steps != self.steps):
            return False
        if epoch is not None and self.epoch is not None and math.ceil(epoch) != self.epoch:
            is_late = step is not None and step > (self.step or 0)
            return epoch == self.epoch - 1 and (epoch + self.from_zero > 1 or is_late)
        return step is not None and step > self.stride and (self.step or 0) - step <= min(2 * self.stride, step - 1)

    def set_epoch(self, printed: float, total: int | None, is_index: bool = False, is_heading: bool = False) -> int:
        """Returns how many epochs on this is."""
        exact = printed if isinstance(printed, float) or self.exact is not None else None
        epoch = int(printed) if exact is None else max(1, math.ceil(printed))
        before, gone = self.epoch, 0
        # A fit that ended after one epoch is followed by another's first.
        is_again = (
            is_heading and self.is_closed and epoch == before == 1 and (total == 1 or total not in (None, self.epochs))
        )
        if before is None:
            self.from_zero = epoch == 0
            self.fits = [[total or 0, 0]]
        elif self.replays_epoch:
            self._rejoin(total)
        elif is_again or epoch < before or (exact is not None and exact < (self.exact or 0)):
            self.from_zero = epoch == 0 or (self.from_zero and epoch > 1)
            self.epoch_offset = math.ceil(self.furthest) - max(0, epoch + self.from_zero - 1)
            self.fits = [*self.fits[1 - MOST_FITS :], [total or 0, self.epoch_offset]]
            self.epochs, self.scope = total, ""
            self.changes += 1
            self.replays_step, before = True, None
        else:
            gone = epoch - before
            self.changes += bool(total and self.epochs and total != self.epochs)
        if epoch != before or self.replays_epoch:
            if gone == 1 and self.has_stepped and self.step:
                self.length = max(0, self.step - (self.first_step if self.scope == "global" else 0)) or None
            self.first_step = 0 if self.replays_step else self.step or 0
            self.has_stepped = self.has_stepped and exact is not None
            self.is_closed, self.laps = False, 0
        self.epoch, self.exact, self.replays_epoch = epoch, exact, False
        if exact is not None:
            self.scope = self.scope or "global"
        if total:
            self.epochs = total
            # Nobody trains for 9 or 24 epochs.
            self.total_is_index = self.from_zero and (is_index or total % 5 == 4 or epoch == total)
        return gone

    def _rejoin(self, total: int | None) -> None:
        """A new start goes on with the latest fit that has as many epochs."""
        matching = [index for index, fit in enumerate(self.fits) if fit[0] == (total or 0)]
        if matching:
            del self.fits[matching[-1] + 1 :]
            self.epoch_offset = self.fits[-1][1]
        self.furthest = self.epoch_offset

    def set_step(self, step: int, steps: int | None, names_epoch: bool, is_global: bool) -> int:
        """Returns how many steps on this is."""
        before = self.step
        if steps and self.steps and abs(steps - self.steps) > 1:
            self.changes += 1
        if before is None or self.replays_step:
            gone = step if step == steps and self.epoch is not None and not is_global else 1
            self.scope = "global" if is_global else self.scope
        elif not self.has_stepped and self.epoch is not None and not (self.is_closed and step == before):
            goes_on = step > before and self.scope != "epoch" and steps in (None, self.steps)
            self.scope = "global" if goes_on or (step == before != steps and self.scope == "global") else "epoch"
            gone = step - before if self.scope == "global" else step
        elif step >= before:
            gone = step - before
        else:
            gone = step
            if self.epoch is None:
                self.step_offset += before + (step == 0)
                self.changes += not (steps and steps == self.steps)
            elif self.scope == "global":
                self.changes += 1
            else:
                self.scope = "epoch"
                self.laps += not self.is_closed
        if self.is_closed and step != before:
            # The script names each epoch only after it.
            self.laps += not names_epoch
            self.is_closed = False
        if gone > 0 and self.has_stepped and not self.replays_step and step > (before or 0):
            self.stride = gone
        self.step, self.has_stepped, self.replays_step = step, True, False
        self.steps = steps or (self.steps if self.steps and step <= self.steps else None)
        return gone

    def fraction(self) -> float | None:
        """How much of this epoch is done."""
        if self.exact is not None:
            return self.exact - math.ceil(self.exact) + 1 if self.exact else 0
        if self.is_closed:
            return 1
        if not self.has_stepped or self.step is None:
            return None
        if self.scope == "global":
            length = self.steps / self.total if self.steps and self.total else self.length
            return max(0, min(1, (self.step - self.first_step) / length)) if length else None
        return min(1, self.step / length) if (length := self.steps or self.length) else None

    def locate(self, is_aside: bool) -> tuple[Unit, float] | None:
        """An aside, such as a validation's result, belongs to the epoch's end unless more steps are to come."""
        if self.number is None:
            return None if self.step is None else ("step", float(self.step + self.step_offset))
        fraction = self.fraction()
        length = self.steps or self.length
        if fraction is None or (is_aside and self.exact is None and length and (1 - fraction) * length <= self.stride):
            fraction = 1
        elif not fraction and length and self.exact is None:
            fraction = 0.5 / length  # a step 0 must not replace the end of the epoch before
        x = float(self.epoch_offset + self.laps + self.number - 1 + fraction)
        self.furthest = x
        return "epoch", x

    def new_start(self) -> None:
        self.replays_epoch = self.replays_step = True
        self.is_closed = False
        self.changes += 1
