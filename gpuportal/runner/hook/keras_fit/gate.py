"""Stand between a fit and its list of callbacks, in the training's own thread.

A callback would not do: it cannot keep a replay from the others, and Keras 3 may tell it of a batch much later.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ..wrapping import Method, wrap
from .tally import TEST, Tally

if TYPE_CHECKING:
    from .course import Course

HOOKS = {
    "on_epoch_begin": "_begin_epoch",
    "on_train_batch_begin": "_begin_batch",
    "on_train_batch_end": "_end_batch",
    "on_test_begin": "_begin_test",
    "on_test_batch_begin": "_begin_batch",
    "on_test_batch_end": "_end_batch",
    "on_test_end": "_pass",
    "on_epoch_end": "_end_epoch",
}


class Gate:
    """Made as the list calls its first callback's on_train_begin."""

    def __init__(self, course: Course, tally: Tally) -> None:
        self.is_in_callbacks = False
        self._course = course
        self._tally = tally
        self._list = caller_variable("on_train_begin", "self", "CallbackList")
        self._originals = {name: getattr(self._list, name) for name in HOOKS}
        for name, handler in HOOKS.items():
            wrap(self._list, name, getattr(self, handler))

    def remove(self) -> None:
        for name in HOOKS:
            vars(self._list).pop(name, None)

    def catch_up(self) -> None:
        """Tell the callbacks of the epoch, and the validation, in whose middle they find themselves."""
        self._call(self._originals["on_epoch_begin"], (self._tally.epoch,), {})
        if self._tally.phase == TEST:
            self._call(self._originals["on_test_begin"], (), {})

    def wait_for_callbacks(self) -> None:
        getattr(self._list, "_flush_futures", bool)()

    def _call(self, original: Method, args: Any, kwargs: Any) -> None:
        self.is_in_callbacks = True
        self._course.note_callbacks(True)
        try:
            original(*args, **kwargs)
        finally:
            self.is_in_callbacks = False
            self._course.note_callbacks(False)

    def _call_between_epochs(self, original: Method, args: Any, kwargs: Any) -> None:
        self._course.note_epoch_callbacks(True)
        try:
            self._call(original, args, kwargs)
        finally:
            self._course.note_epoch_callbacks(False)

    def _pass(self, original: Method, args: Any, kwargs: Any) -> None:
        if not self._course.replay:
            self._call(original, args, kwargs)

    def _begin_epoch(self, original: Method, args: Any, kwargs: Any) -> None:
        self._tally.begin_epoch(int(args[0]))
        if not self._course.replay:
            self._call_between_epochs(original, args, kwargs)

    def _begin_batch(self, original: Method, args: Any, kwargs: Any) -> None:
        self._pass(original, args, kwargs)
        self._course.before_run()

    def _end_batch(self, original: Method, args: Any, kwargs: Any) -> None:
        self._tally.count(args[0], args[1] if len(args) > 1 else kwargs.get("logs"))
        self._course.note_run()
        self._pass(original, args, kwargs)
        self._course.after_run()

    def _begin_test(self, original: Method, args: Any, kwargs: Any) -> None:
        self._course.end_phase()
        self._tally.phase = TEST
        self._pass(original, args, kwargs)

    def _end_epoch(self, original: Method, args: Any, kwargs: Any) -> None:
        self._course.end_phase()
        if self._course.end_epoch(args[1] if len(args) > 1 else kwargs["logs"]):
            self._call_between_epochs(original, args, kwargs)


def caller_variable(function: str, name: str, kind: str = "") -> Any:
    """A local variable of the nearest of Keras's frames that has it, or None."""
    frame: Any = sys._getframe(1)
    while frame:
        if frame.f_code.co_name == function and name in frame.f_code.co_varnames:
            value = frame.f_locals.get(name)
            if not kind or any(base.__name__ == kind for base in type(value).__mro__):
                return value
        frame = frame.f_back
    return None
