"""The moments of one Lightning fit. Each method is given Lightning's own step, ready to call, and its owner."""

from __future__ import annotations

import math
from typing import Any, Callable

from ..report import SAVE_FAULT, Reporter
from .call import Call
from .lightning_state import LightningParts

Step = Callable[[], Any]


class Fit:
    def __init__(self, call: Call, parts: LightningParts, reporter: Reporter) -> None:
        self.call = call
        self.trainer = parts.trainer
        self._parts = parts
        self._reporter = reporter
        self._is_running = False  # a LearningRateFinder runs the same loops beforehand
        self._is_in_epoch = False  # restored in mid-epoch, so the epoch's beginning is not to run again
        self._has_read_own = self._has_begun = False

    def read_own_checkpoint(self, step: Step, connector: Any) -> None:
        step()
        is_first, self._has_read_own = not self._has_read_own, True
        if is_first and self.call.saved and connector._loaded_checkpoint:
            with self.call.restoring():
                self.call.weigh_own_checkpoint(str(connector._ckpt_path), connector._loaded_checkpoint["global_step"])

    def restore_early(self, step: Step, _: Any) -> None:
        """Callbacks such as BaseFinetuning need their state before the optimizers are made."""
        step()
        if self.call.saved:
            with self.call.restoring():
                self._parts.load_callbacks_early(self.call.own(), self.call.moves(), self.call.is_corrected)

    def run_stage(self, step: Step, _: Any) -> Any:
        self._is_running = True
        result = step()
        if self.call.saved and not self._has_begun:  # the script's own checkpoint has left Lightning nothing to do
            self._begin()
        self.call.end()
        return result

    def set_up_data(self, step: Step, loop: Any) -> None:
        self._parts.data.set_up(step, loop)

    def open_data(self, step: Step) -> Any:
        return self._parts.data.open(step)

    def fetch(self, step: Step) -> Any:
        return self._parts.tape.fetch(step)

    def begin(self, step: Step, _: Any) -> None:
        step()
        if self._is_running:
            self._begin()

    def unless_in_epoch(self, step: Step, _: Any) -> None:
        if not self._is_in_epoch:
            step()

    def begin_batches(self, step: Step, loop: Any) -> None:
        self.unless_in_epoch(step, loop)
        self._is_in_epoch = False
        if self._is_running:
            self.call.begin_epoch(loop.batch_progress.current.completed, self._steps())

    def end_batch(self, step: Step, loop: Any) -> None:
        step()
        if not self._is_running:
            return
        can_save = False
        with self._reporter.shielded(SAVE_FAULT):
            is_ending = loop._is_training_done or self.trainer.should_stop
            can_save = not is_ending and not loop._should_accumulate() and self._parts.data.is_taped
        self.call.end_step(loop.batch_progress.current.completed, self._steps(), self._metrics, can_save)

    def end_epoch(self, step: Step, loop: Any) -> None:
        step()
        if not self._is_running:
            return
        with self._reporter.shielded(SAVE_FAULT):
            stopped = bool(self.trainer.should_stop and loop._can_stop_early)
            is_at_limit = self._parts.is_at_limit()
            short = self._steps() is not None and not is_at_limit and not loop.epoch_loop._num_ready_batches_reached()
            self.call.end_epoch(self._metrics(), stopped or is_at_limit, stopped, short)

    def _begin(self) -> None:
        self._has_begun, epochs = True, None
        with self._reporter.shielded("The trainer's settings could not be read"):
            self._parts.note_begin()
            epochs = self._epochs()
        self.call.begin(self.trainer.current_epoch, epochs)
        self._is_in_epoch = bool(self.call.saved and self.call.saved.mark.step)

    def _metrics(self) -> dict[str, Any]:
        """Not `callback_metrics`, which computes, and may talk to other ranks."""
        metrics = self.trainer._logger_connector._callback_metrics
        twins = {f"{name}{suffix}" for name in metrics for suffix in ("_step", "_epoch")}
        return {name: value for name, value in metrics.items() if name not in twins}

    def _steps(self) -> int | None:
        steps = self.trainer.num_training_batches
        return int(steps) if math.isfinite(steps) else None

    def _epochs(self) -> int | None:
        trainer, steps = self.trainer, self._steps()
        limits = [trainer.max_epochs] if trainer.max_epochs and trainer.max_epochs > 0 else []
        if trainer.max_steps > 0 and steps and trainer.lightning_module.automatic_optimization:
            limits.append(math.ceil(trainer.max_steps / math.ceil(steps / trainer.accumulate_grad_batches)))
        return min(limits, default=None)
