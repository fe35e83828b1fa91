"""Bring a fit call's data back to where a checkpoint was made.

The call runs from an earlier epoch, with train and test functions that only read. So Keras begins the same iterators,
and calls a PyDataset's on_epoch_end at the same moments, as in the start that made the checkpoint.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from ..budget import Budget
from .call import FitCall
from .inputs import Input
from .tally import TEST, TRAIN, Tally

FUNCTIONS = ("train_function", "test_function")
MOST_SHAPES = 4
HOPELESS = 3.0  # times the budget, by the pace of its first quarter


class Replay:
    def __init__(
        self,
        call: FitCall,
        inputs: tuple[Input, Input],
        tally: Tally,
        then: dict[str, Any],
        epoch: int,
        make_budget: Callable[[], Budget],
    ) -> None:
        """`then` describes the checkpoint's place, which is after `epoch` epochs."""
        self.then = then
        self.has_skipped = False  # over something that had to be read
        self.budget: Budget | None = None
        self.after_real_run: Callable[[], object] = bool
        self._call = call
        self._inputs = inputs
        self._tally = tally
        self._make_budget = make_budget
        self._runs: dict[int, list[int]] = then["runs"]
        self.is_mid_epoch = then["phase"] is not None
        self._last_epoch = epoch if self.is_mid_epoch else epoch - 1
        self._from_start = any(each.needs_all_epochs for each in inputs)
        self.is_fresh = self._from_start and (bool(then["lost"]) or call.initial_epoch not in self._runs)
        self.first_epoch = call.initial_epoch if self._from_start and not self.is_fresh else self._last_epoch
        self._reads = not self.is_fresh
        self._real: dict[int, Any] = {}
        self._shapes: dict[int, list[str]] = {}
        self._read = 0
        # If the checkpoint's run was the last of its phase, Keras makes the epoch's logs from these.
        tensor = sys.modules["tensorflow"].convert_to_tensor
        self._logs = [{name: tensor(value) for name, value in logs.items()} for logs in then["logs"]]
        epochs = range(self.first_epoch, self._last_epoch + 1)
        self._wanted = sum(self._to_read(epoch, phase) for epoch in epochs for phase in (TRAIN, TEST))

    def is_in_last_epoch(self) -> bool:
        return self._tally.epoch >= self._last_epoch

    def is_in_last_phase(self) -> bool:
        return self.is_in_last_epoch() and self._tally.phase == self.then["phase"]

    def has_arrived(self) -> bool:
        """In mid-epoch."""
        # Keras 2 learns the length of its epochs from the first, so that must not count batches that were not read.
        is_measuring = self._call.is_keras_2 and self._tally.epoch == self.first_epoch and not self._call.has_length
        must_stop = is_measuring and not self._reads
        return self.is_in_last_phase() and (must_stop or self._tally.run >= self._done())

    def is_where_it_stopped(self) -> bool:
        is_training = self.is_in_last_epoch() and self._tally.phase == TRAIN
        return bool(self.then.get("is_cut_short")) and is_training and self._tally.run >= self._done()

    def stop_reading(self) -> None:
        self._reads = False

    def take_over(self) -> None:
        """Before each run, since Keras makes its test function late."""
        phase, model = self._tally.phase, self._call.model
        if phase not in self._real:
            self._real[phase] = getattr(model, FUNCTIONS[phase])
            vars(model)[FUNCTIONS[phase]] = functools.partial(self._run, phase)

    def hand_back(self) -> None:
        for phase, function in self._real.items():
            vars(self._call.model)[FUNCTIONS[phase]] = function
        self._real.clear()

    def _done(self) -> int:
        return self._runs.get(self._tally.epoch, [0, 0])[self._tally.phase]

    def _to_read(self, epoch: int, phase: int) -> int:
        data, runs = self._inputs[phase], self._runs.get(epoch, [0, 0])[phase]
        is_last = (epoch, phase) == (self._last_epoch, self.then["phase"])
        if is_last or data.needs_all_batches or (data.pipeline.has_cache and epoch == self._first_with(phase)):
            return runs
        return min(runs, data.outlasts_call)

    def _first_with(self, phase: int) -> int | None:
        """With `validation_freq`, not every epoch has a validation."""
        epochs = range(self.first_epoch, self._last_epoch + 1)
        return next((epoch for epoch in epochs if self._runs.get(epoch, [0, 0])[phase]), None)

    def _run(self, phase: int, iterator: Any) -> Any:
        tally, done = self._tally, self._done()
        to_read = self._to_read(tally.epoch, phase)
        # Past the last batch too, where a generator may have more to do.
        wants_read = tally.run < to_read or to_read == done
        if phase not in self._shapes and (phase == TRAIN or wants_read or self.then["kernels"]):
            self._shapes[phase] = []
            self._run_first(phase, iterator)
        elif wants_read and self._may_read():
            self._consume(phase, iterator)
        else:
            is_needed = self._inputs[phase].needs_all_epochs or self.is_in_last_phase()
            self.has_skipped |= wants_read and is_needed
            if tally.run >= done:
                raise StopIteration
        return self._logs[phase]

    def _run_first(self, phase: int, iterator: Any) -> None:
        """For real: nothing less creates the variables of every subclassed model, train_step and optimizer."""
        self._real[phase](iterator)
        if self._tally.just_read is not None:
            self._shapes[phase].append(_shapes(self._tally.just_read.get_value()))
        self.after_real_run()
        self.budget = self.budget or self._make_budget()

    def _may_read(self) -> bool:
        budget = self.budget
        if self._reads and budget:
            expected = budget.spent * self._wanted / max(self._read, 1)
            is_hopeless = budget.spent > budget.seconds / 4 and expected > HOPELESS * budget.seconds
            self._reads = not (budget.is_spent() or (is_hopeless and self._read > 100))
        return self._reads

    def _consume(self, phase: int, iterator: Any) -> None:
        self._read += 1
        model, shapes = self._call.model, self._shapes[phase]
        if self._call.is_keras_2:
            for _ in range(int(model._steps_per_execution.numpy())):
                next(iterator)
            return
        for number in range(model.steps_per_execution):
            optional = iterator.get_next_as_optional()
            if not optional.has_value():
                if number:
                    return
                raise StopIteration
        # Keras 3 traces its step for the first shape of batch, and more loosely for the next. They round differently.
        if model.steps_per_execution == 1 and 0 < len(shapes) < MOST_SHAPES and not model.run_eagerly:
            shape = _shapes(self._tally.just_read.get_value()) if self._tally.just_read.has_value() else shapes[0]
            if shape not in shapes:
                shapes.append(shape)
                self._real[phase](iter([optional.get_value()]))
                self.after_real_run()


def _shapes(batch: Any) -> str:
    return str([getattr(part, "shape", None) for part in sys.modules["tensorflow"].nest.flatten(batch)])
