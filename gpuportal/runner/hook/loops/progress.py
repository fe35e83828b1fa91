"""Report a loop's passes as epochs."""

from __future__ import annotations

import time
from types import FrameType
from typing import Any

from ..metrics import numbers
from ..training import Training

EVERY_EPOCH_UP_TO = 500
REPORT_SECONDS = 0.5  # after that, since a loop may go over steps


class Progress:
    def __init__(self, training: Training, frame: FrameType, metrics: list[str]) -> None:
        self.epochs: int | None = None
        self._training = training
        self._frame = frame
        self._metrics = metrics
        self._began = self._reported = 0.0
        self._unreported: tuple[int, float] | None = None

    def begin(self, epoch: int) -> None:
        self._began = time.monotonic()
        if not self._unreported:
            self._training.reporter.send("progress", epoch=epoch, epochs=self.epochs, step=None, steps=None, metrics={})

    def end(self, epoch: int) -> None:
        now = time.monotonic()
        self._training.ledger.position += 1
        self._unreported = (epoch, now - self._began)
        if epoch <= EVERY_EPOCH_UP_TO or now - self._reported >= REPORT_SECONDS:
            self.report()

    def report(self) -> None:
        if self._unreported:
            (epoch, seconds), self._unreported = self._unreported, None
            self._reported = time.monotonic()
            self._training.hand_on()
            place = {"epoch": epoch, "epochs": self.epochs, "position": self._training.ledger.position}
            self._training.reporter.send("epoch", **place, seconds=seconds, metrics=self._read_metrics())

    def _read_metrics(self) -> dict[str, float | None]:
        """The loop's own variables with names such as `val_loss`."""
        variables = self._frame.f_locals if self._metrics else {}
        return numbers({name: variables[name] for name in self._metrics if _is_scalar(variables.get(name))})


def _is_scalar(value: Any) -> bool:
    """Asked first, since an object of the script's own might run its code when it is made a number."""
    is_array = type(value).__module__.partition(".")[0] in ("numpy", "torch", "tensorflow")
    return type(value) in (int, float) or (is_array and getattr(value, "shape", None) == ())
