"""The Keras callbacks through which the runner follows a fit."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ..metrics import numbers
from ..report import PROGRESS_FAULT, SAVE_FAULT, Reporter

if TYPE_CHECKING:
    from .fit import Fit

PROGRESS_SECONDS = 1.0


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
        self._usual_batches = 0
        self._ended: tuple[int, dict[str, Any]] | None = None
        self._broken_off = False

    def on_train_begin(self, logs: Any = None) -> None:
        self._fit.begin(dict(self.params or {}))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        with self._reporter.shielded(PROGRESS_FAULT):
            self._fit.recall_history()
            # Keras cannot tell the length of some data sets, but one epoch does.
            self._steps = (self.params or {}).get("steps") or self._batches or None
            self._usual_batches = self._batches or self._steps or 0
            self._epoch, self._began = int(epoch) + 1, time.monotonic()
            self._batches = self._fit.batches_done
            self._report({})

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._batches = max(self._batches, batch + 1)
        if time.monotonic() - self._reported >= PROGRESS_SECONDS:
            with self._reporter.shielded(PROGRESS_FAULT):
                self._report(logs or {})

    def before_epoch_end(self, epoch: int, logs: Any) -> None:
        self._ended = (epoch, logs or {})
        self._broken_off = bool(self._fit.model.stop_training)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._ended = (epoch, logs or {})
        self.report_epoch()
        with self._reporter.shielded(SAVE_FAULT):
            self._fit.save_epoch(self._broken_off, short=not 0 < self._usual_batches <= self._batches)

    def before_train_end(self, logs: Any) -> None:
        """A call that was resumed after its last epoch has no logs of its own."""
        with self._reporter.shielded(PROGRESS_FAULT):
            recalled = self._fit.recall_history()
            if isinstance(logs, dict):
                logs.update(recalled)

    def report_epoch(self) -> None:
        """Also for an epoch at whose end a callback of the script exits, so that `on_epoch_end` is never reached."""
        if self._ended is None:
            return
        (epoch, logs), self._ended = self._ended, None
        with self._reporter.shielded(PROGRESS_FAULT):
            self._reporter.send(
                "epoch",
                epoch=self._epoch,
                epochs=self._fit.epochs,
                position=self._fit.count_epoch(epoch, logs),
                seconds=time.monotonic() - self._began,
                metrics=numbers(logs),
            )

    def _report(self, logs: dict[str, Any]) -> None:
        self._reported = time.monotonic()
        self._reporter.send(
            "progress",
            epoch=self._epoch,
            epochs=self._fit.epochs,
            step=int(self._batches),
            steps=int(self._steps) if self._steps else None,
            metrics=numbers(logs),
        )


class Scout:
    """Goes before the script's callbacks, as the watcher goes after them, and alone in a finished call's replay."""

    params: dict[str, Any] | None
    async_safe = True
    _supports_tf_logs = True

    def __init__(self, fit: Fit, watcher: Watcher | None) -> None:
        super().__init__()
        self._fit = fit
        self._watcher = watcher

    def on_train_begin(self, logs: Any = None) -> None:
        self._fit.before_begin(dict(self.params or {}))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._watcher:
            self._watcher.before_epoch_end(epoch, logs)

    def on_train_end(self, logs: Any = None) -> None:
        if self._watcher:
            self._watcher.before_train_end(logs)
