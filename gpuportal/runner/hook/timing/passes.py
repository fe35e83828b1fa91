"""Find the steps of a plain loop: batches of a DataLoader or tf.data that gradients follow. Else count passes."""

from __future__ import annotations

import itertools
import weakref
from typing import Any, Callable

from . import stopwatch
from .stopwatch import Lap, Stopwatch, harmless, spend
from .targets import DATA, VALIDATION


@harmless
def begin(epoch: int) -> None:
    """Before the loop takes its next item, which may be a batch."""
    watch = stopwatch.current()
    assert watch
    watch.passes = watch.passes or Passes(watch)
    watch.passes.begin(epoch)


@harmless
def end() -> None:
    watch = stopwatch.current()
    if watch and watch.passes:
        watch.passes.end()


def learn() -> None:
    """Gradients are being taken."""
    watch = stopwatch.current()
    if watch and watch.passes:
        watch.passes.has_learned = True


class Passes:
    def __init__(self, watch: Stopwatch) -> None:
        self.has_learned = False  # since the last batch
        self._watch = watch
        self._epoch = self._steps = 0
        self._has_steps = False
        self._pass_began = watch.lap()
        self._step_began: Lap | None = None
        self._read: list[int] = []  # the iterators of this step's batches
        self._keys: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # an id may be used again
        self._numbers = itertools.count()
        self._trains: weakref.WeakSet[Any] = weakref.WeakSet()
        self._latest: weakref.ref[Any] | None = None
        self._validates: int | None = None

    def begin(self, epoch: int) -> None:
        self._epoch, self._steps, self._pass_began = epoch, 0, self._watch.lap()

    def end(self) -> None:
        if not self._steps:  # a pass is one step. The last of several was left by `break`, and its end was not seen
            self._end_step()
        self._forget()
        if not self._has_steps:
            self._watch.count(self._pass_began, self._epoch, None, 1, "epoch")

    def read(self, may_train: bool, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A batch, from the iterator that is the first argument."""
        self._before_batch(args[0], may_train)
        try:
            return spend(DATA if may_train else VALIDATION, function, args, kwargs)
        except Exception:  # it has run out
            if may_train:
                self._forget()
            raise

    @harmless
    def _before_batch(self, iterator: Any, may_train: bool) -> None:
        self._end_step()
        if not may_train:
            return
        key = self._keys.get(iterator)
        if key is None:
            key = self._keys[iterator] = next(self._numbers)
        elif self._read and set(self._keys.values()).isdisjoint(self._read):
            self._forget()  # those were one-offs between two steps, as from `next(iter(loader))`
        # One step may read several loaders, or the training's several times, but no other one twice.
        if key in self._read and iterator not in self._trains:
            self._forget()
            self._validates = key
        elif self._validates not in (None, key):
            self._forget()
        self._step_began = self._step_began or self._watch.lap()
        self._read.append(key)
        self._latest = weakref.ref(iterator)

    def _end_step(self) -> None:
        if not self.has_learned:
            return
        if self._step_began:
            iterator = self._latest() if self._latest else None
            if iterator is not None:
                self._trains.add(iterator)
            batches = self._read.count(self._read[-1])
            self._steps, self._has_steps = self._steps + batches, True
            self._watch.count(self._step_began, self._epoch, self._steps, batches)
        self._forget()

    def _forget(self) -> None:
        self._step_began, self._read, self._validates, self.has_learned = None, [], None, False
