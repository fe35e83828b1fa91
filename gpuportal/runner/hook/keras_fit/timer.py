"""Time a fit's steps from its list of callbacks, in the training's own thread, and outside the gate if there is one."""

from __future__ import annotations

import time
from typing import Any, Callable

from ..timing import stopwatch, tf_reads
from ..timing.stopwatch import Stopwatch, harmless
from ..timing.targets import DATA
from ..wrapping import Method, wrap
from .gate import caller_variable

HOOKS = {
    "on_epoch_begin": "_begin_epoch",
    "on_train_batch_begin": "_begin_batch",
    "on_train_batch_end": "_end_batch",
    "on_test_begin": "_end_training",
    "on_epoch_end": "_end_training",
}


@harmless
def attach(backend: str, is_replaying: Callable[[], bool]) -> Timer | None:
    """As the list calls its first callback's on_train_begin."""
    watch = stopwatch.current()
    return Timer(watch, backend, is_replaying) if watch else None


class Timer:
    def __init__(self, watch: Stopwatch, backend: str, is_replaying: Callable[[], bool]) -> None:
        self._watch = watch
        self._reads_between_steps = backend != "tensorflow"
        self._is_replaying = is_replaying
        self._epoch = self._batches = 0
        self._list = caller_variable("on_train_begin", "self", "CallbackList")
        for name, handler in HOOKS.items():
            wrap(self._list, name, getattr(self, handler))

    def remove(self) -> None:
        self._watch.is_in_keras_step = False
        for name in HOOKS:
            vars(self._list).pop(name, None)

    def _begin_epoch(self, original: Method, args: Any, kwargs: Any) -> None:
        original(*args, **kwargs)
        self._note_epoch(args)

    def _begin_batch(self, original: Method, args: Any, kwargs: Any) -> None:
        if self._reads_between_steps and self._watch.step_began:
            self._watch.add(DATA, time.monotonic() - self._watch.step_began.time)
        original(*args, **kwargs)
        self._watch.is_in_keras_step = True

    def _end_batch(self, original: Method, args: Any, kwargs: Any) -> None:
        self._watch.is_in_keras_step = False
        was_replayed = self._is_replaying()
        original(*args, **kwargs)
        self._note_batch(args, was_replayed)

    def _end_training(self, original: Method, args: Any, kwargs: Any) -> None:
        """The step that finds the data at their end has no end of its own."""
        self._watch.is_in_keras_step = False
        original(*args, **kwargs)

    @harmless
    def _note_epoch(self, args: Any) -> None:
        self._epoch, self._batches = int(args[0]) + 1, 0
        self._begin_step()

    @harmless
    def _note_batch(self, args: Any, was_replayed: bool) -> None:
        before, self._batches = self._batches, int(args[0]) + 1
        if was_replayed:
            self._begin_step()
        else:
            tf_reads.collect()
            stopwatch.end_step(self._epoch, self._batches, max(1, self._batches - before))

    def _begin_step(self) -> None:
        if not self._is_replaying():
            tf_reads.collect()
            stopwatch.begin_steps()
