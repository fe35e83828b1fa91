"""Add up where one training call's time goes, and report it now and then."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, TypeVar, cast

from .targets import DATA, SAVING, SCRIPT_SAVING, SUMMARY, VALIDATION

if TYPE_CHECKING:
    from ..training import Training
    from .passes import Passes

F = TypeVar("F", bound=Callable[..., Any])

_NO_PART_OF_A_STEP = (SAVING, SCRIPT_SAVING, VALIDATION)
_current: Stopwatch | None = None


class Lap(NamedTuple):
    """The running totals at one moment."""

    time: float
    aside: float
    waited: float
    reads: int


def current() -> Stopwatch | None:
    """None outside a call, in other threads and ranks, and in a job without telemetry."""
    watch = _current
    return watch if watch and watch.thread == threading.get_ident() else None


@contextlib.contextmanager
def timing(training: Training) -> Iterator[None]:
    global _current
    seconds = training.plan.sample_seconds
    _current = Stopwatch(training, seconds) if seconds and not training.reporter.is_quiet else None
    try:
        yield
    finally:
        _finish()
        _current = None


def harmless(function: F) -> F:
    """It runs only while a call is timed, and a fault in it ends the timing and nothing else."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        global _current
        watch = current()
        try:
            return function(*args, **kwargs) if watch else None
        except Exception as error:
            _current = None
            cast(Stopwatch, watch).reporter.fault("The training's steps could not be timed", error)
            return None

    return cast(F, guarded)


def spend(kind: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a function. Its time is of that kind, unless it is part of something else that is timed."""
    watch = current()
    if watch is None or watch.doing:
        return function(*args, **kwargs)
    was_aside, began = watch.is_aside, time.monotonic()
    watch.doing = None if kind == VALIDATION else kind  # a validation may end in a save
    watch.is_aside = was_aside or kind in _NO_PART_OF_A_STEP
    try:
        return function(*args, **kwargs)
    finally:
        watch.doing, watch.is_aside = None, was_aside
        watch.add(kind, time.monotonic() - began)


def saving(method: F) -> F:
    """For the runner's own."""
    return cast(F, functools.wraps(method)(lambda *args, **kwargs: spend(SAVING, method, args, kwargs)))


@harmless
def begin_steps() -> None:
    """The next step begins now."""
    watch = cast(Stopwatch, _current)
    watch.step_began = watch.lap()


@harmless
def end_step(epoch: int, step: int, steps: int = 1) -> None:
    """And the next begins. `steps` is more than one where they run in one go."""
    watch = cast(Stopwatch, _current)
    if watch.step_began:
        watch.count(watch.step_began, epoch, step, steps)
    watch.step_began = watch.lap()


@harmless
def _finish() -> None:
    cast(Stopwatch, _current).finish()


class Stopwatch:
    def __init__(self, training: Training, seconds: float) -> None:
        self.reporter = training.reporter
        self.thread = threading.get_ident()
        self.doing: str | None = None
        self.is_aside = False
        self.step_began: Lap | None = None
        self.passes: Passes | None = None  # in a plain loop
        self.is_in_keras_step = False
        self._training = training
        self._seconds = seconds
        self._pid = os.getpid()
        self._aside = self._waited = 0.0
        self._reads = 0
        self._unit = ""
        self._place: dict[str, int | None] = {"epoch": None, "step": None}
        self._began: float | None = None
        self._data_seconds: float | None = None
        self._clear()

    def lap(self) -> Lap:
        now = time.monotonic()
        if self._began is None:  # so that the first span holds no restoring
            self._began = now
            self._clear()
        return Lap(now, self._aside, self._waited, self._reads)

    def add(self, kind: str, seconds: float) -> None:
        if kind in self._spent:
            self._spent[kind] += seconds
        if self.is_aside:
            return
        if kind in _NO_PART_OF_A_STEP:
            self._aside += seconds
        elif kind == DATA:
            self._waited += seconds
            self._reads += 1

    def count(self, began: Lap, epoch: int, step: int | None, steps: int, unit: str = "step") -> None:
        now = self.lap()
        if unit != self._unit:  # the first, which traces, compiles and fills the pipeline
            self._report()
            self._unit, self._place = unit, {"epoch": epoch, "step": step}
            return
        seconds = max(0.0, now.time - began.time - (now.aside - began.aside))
        self._place = {"epoch": epoch, "step": step}
        self._steps += steps
        self._step_seconds += seconds
        if now.reads > began.reads:
            self._data_seconds = (self._data_seconds or 0) + min(now.waited - began.waited, seconds)
        if now.time - cast(float, self._began) >= self._seconds:
            self._report()

    def finish(self) -> None:
        if self._unit:
            self._send(is_last=True)

    def _report(self) -> None:
        if self._steps:
            self._send()

    def _send(self, is_last: bool = False) -> None:
        now = time.monotonic()
        spans = {"seconds": now - cast(float, self._began), "step_seconds": self._step_seconds, **self._spent}
        if os.getpid() == self._pid:
            self.reporter.send(
                "pace",
                call=".".join(map(str, (self._training.plan.round, *self._training.call))),
                **self._place,
                last=is_last,
                unit=self._unit,
                steps=self._steps,
                data_seconds=None if self._data_seconds is None else round(self._data_seconds, 6),
                **{name: round(seconds, 6) for name, seconds in spans.items()},
            )
        self._began = now
        self._clear()

    def _clear(self) -> None:
        self._steps = 0
        self._step_seconds = 0.0
        self._data_seconds = None
        self._spent = dict.fromkeys((SAVING, SCRIPT_SAVING, SUMMARY), 0.0)
