"""The Keras callback through which the runner follows a fit."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

from .report import Reporter

if TYPE_CHECKING:
    from .fit import Fit

PROGRESS_SECONDS = 1.0
FAULT = "Progress could not be reported"


class Watcher:
    """Mixed into the Callback class of whichever Keras the script uses."""

    params: dict[str, Any] | None
    async_safe = True  # or Keras 3 would wait for the GPU after every batch
    _supports_tf_logs = True  # the same for Keras 2

    def __init__(self, fit: Fit, reporter: Reporter) -> None:
        super().__init__()
        self._fit = fit
        self._reporter = reporter
        self._epoch = 0
        self._steps: int | None = None
        self._batches = 0
        self._began = self._reported = 0.0

    def on_train_begin(self, logs: Any = None) -> None:
        self._fit.begin(dict(self.params or {}))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        with self._reporter.shielded(FAULT):
            self._fit.begin_epoch()
            # Keras cannot tell the length of some data sets, but one epoch does.
            self._steps = (self.params or {}).get("steps") or self._batches or None
            self._epoch, self._batches, self._began = int(epoch) + 1, 0, time.monotonic()
            self._report({})

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._batches = max(self._batches, batch + 1)
        if time.monotonic() - self._reported >= PROGRESS_SECONDS:
            with self._reporter.shielded(FAULT):
                self._report(logs or {})

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        with self._reporter.shielded(FAULT):
            self._reporter.send(
                "epoch",
                epoch=self._epoch,
                epochs=self._fit.epochs,
                position=self._fit.count_epoch(epoch, logs or {}),
                seconds=time.monotonic() - self._began,
                metrics=_numbers(logs or {}),
            )
        with self._reporter.shielded("A checkpoint could not be saved"):
            self._fit.save_if_due()

    def _report(self, logs: dict[str, Any]) -> None:
        self._reported = time.monotonic()
        self._reporter.send(
            "progress",
            epoch=self._epoch,
            epochs=self._fit.epochs,
            step=int(self._batches),
            steps=int(self._steps) if self._steps else None,
            metrics=_numbers(logs),
        )


def _numbers(logs: dict[str, Any]) -> dict[str, float | None]:
    numbers = {}
    for name, value in logs.items():
        if isinstance(value, str) or len(getattr(value, "shape", ())):  # such as a score for each class
            continue
        try:
            number = float(value)
        except (TypeError, ValueError):
            continue
        numbers[str(name)] = number if math.isfinite(number) else None
    return numbers
