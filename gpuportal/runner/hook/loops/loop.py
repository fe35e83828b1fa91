"""Follow one execution of an epoch loop: skip what an earlier start has done of it, and save it between passes."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from types import FrameType
from typing import Any, Callable, Iterable

from ... import protection
from ...protection import NONE, Protection
from ..budget import Budget
from ..process import Process
from ..record import Mark, Saved
from ..report import SAVE_FAULT
from ..timing import passes
from ..training import TOO_MANY_CALLS, Training, restoring
from ..wrapping import hide_our_frames
from .exporting import export_models
from .items import Items
from .progress import Progress
from .signals import Signals
from .snapshot import Ending, LoopState

# A loop that is entered often and is soon over, such as an attack on each test image, is only counted.
OFTEN, BRIEF_SECONDS = 20, 1.0

_brief_passages: dict[tuple[str, int], int] = {}


class Loop:
    def __init__(
        self,
        process: Process,
        training: Training,
        site: dict[str, Any],
        frame: FrameType,
        named: dict[str, Any] | None,
        saved: Saved | None,
    ) -> None:
        self._process = process
        self._training = training
        self._key = (site["file"], site["line"])
        self._saved = saved
        self._signals = Signals(process.exchange, training.saver.alarm)
        self._state = LoopState(training, site, frame, named, self._signals)
        self._progress = Progress(training, frame, site["metrics"])
        self._call = training.call
        self.returning = 0  # the `return` by which it is being left
        self.is_abandoned = False  # it is being left in a way that a later start could not repeat
        self._done = 0
        self._offered: int | None = None  # the last position that the saver was given
        self._has_started = self._in_pass = self._is_over = False
        self._reopened: Saved | None = None  # it ended the loop, but the corrected script may have more epochs
        self._began = time.monotonic()
        self._following = contextlib.ExitStack()
        self._following.enter_context(process.following(training))

    @classmethod
    def begin(
        cls, process: Process, site: dict[str, Any], frame: FrameType, named: dict[str, Any] | None
    ) -> Loop | None:
        training = process.join() if not process.is_following and process.is_main() else None
        if training is None:
            return None
        saved = training.count_loop()
        with process.guard(saved.name if saved else None):
            if saved or _is_worth_following(training, site):
                training.ledger.calls += 1
                training.ranks.meet(f"{site['file']}:{site['line']}", resuming=bool(saved))
                training.begin_across_nodes()
                return cls(process, training, site, frame, named, saved)
        return None

    @property
    def ending(self) -> Ending:
        return self._state.ending

    def over(self, iterable: Iterable[Any]) -> Iterable[Any]:
        if not hasattr(iterable, "__iter__") and not hasattr(iterable, "__getitem__"):
            self._is_over = True
            return iterable  # Python has its own words for that
        items = self._state.items = Items(iterable)
        self._progress.epochs = items.length
        return _Iterator(functools.partial(self._next, items))

    def again(self) -> bool:
        """Before the test of a `while`."""
        self._between_passes(is_last=False)
        if not self._is_over:
            self._begin_pass()
        return not self._is_over

    def run_out(self) -> None:
        self._in_pass = False
        self.finish(ran_out=True)

    def finish(self, ran_out: bool = False, returned: int = 0) -> None:
        if self._is_over or os.getpid() != self._process.python.pid:
            return
        training = self._training
        self._is_over = True
        self._state.ending = Ending(ran_out, returned)
        with training.reporter.shielded(SAVE_FAULT):
            self._end_pass()
            self._progress.report()
            if self._reopened:
                training.ledger.needs.append(self._reopened.name)
            elif self._signals.has_come():
                training.ledger.halted = True
            if self._done and not self._reopened and not training.ledger.halted:
                training.ledger.position += self._offered == training.ledger.position  # or two would share a name
                training.saver.save(self._state, self._mark(finished=True))
        self._release()

    def leave(self, by_error: bool) -> None:
        if not by_error and not self.is_abandoned:
            self.finish(returned=self.returning)
        self._release()

    def _next(self, items: Items) -> Any:
        self._between_passes(is_last=self._done + 1 == items.length)
        if self._is_over:
            raise StopIteration
        try:
            item = items.take()
        except StopIteration:
            self.run_out()
            raise
        self._begin_pass()
        return item

    def _between_passes(self, is_last: bool) -> None:
        training = self._training
        if not self._has_started:
            self._has_started = True
            self._start()
            passes.begin(self._done + 1)
            return
        with training.reporter.shielded(SAVE_FAULT):
            self._end_pass()
            self._signals.watch()
            if not is_last and not training.ledger.halted and os.getpid() == self._process.python.pid:
                self._offered = training.ledger.position
                training.saver.save_epoch(self._state, self._mark())
        passes.begin(self._done + 1)

    def _begin_pass(self) -> None:
        self._in_pass, self.returning, self.is_abandoned = True, 0, False  # a `finally` can undo a `return`
        self._progress.begin(self._done + 1)

    def _end_pass(self) -> None:
        if not self._in_pass:
            return
        passes.end()
        if self._reopened and self._training.has_later_checkpoints():
            self._training.drop_later_checkpoints()
        self._in_pass, self._reopened = False, None
        self._done += 1
        self._progress.end(self._done)

    def _start(self) -> None:
        if self._saved:
            with restoring(self._saved.name, self._training.reporter):
                self._resume(self._saved)
        with self._training.reporter.shielded("The loop could not be followed"):
            self._signals.watch()
            self._state.tell_protection([])

    def _resume(self, saved: Saved) -> None:
        training, state, mark = self._training, self._state, saved.mark
        place, corrected = state.place(saved), saved.is_corrected(training.plan.code)
        is_final = mark.finished and not (corrected and saved.read()["ending"]["ran_out"])
        if state.items and place["items"] and not is_final:
            evidence = state.items.moved(place["items"], corrected)
            if evidence:
                training.leave_to_script(evidence)
                return
            doubt = state.items.skip(mark.epoch, place["items"], Budget())
            if doubt and not corrected:
                state.inexact.append(doubt)
                training.reporter.notice(f"The job resumes with a fresh data order: {doubt}.")
        state.restore(saved, place)
        training.note_restored(saved, ends_call=is_final)
        self._done, self._offered, self._is_over = mark.epoch, mark.position, is_final
        self._reopened = saved if mark.finished and not is_final else None

    def _release(self) -> None:
        if self._began and os.getpid() == self._process.python.pid:
            _brief_passages[self._key] = _brief_passages.get(self._key, 0) + (
                time.monotonic() - self._began < BRIEF_SECONDS
            )
            self._began = 0.0
            with self._training.reporter.shielded("The loop could not be followed"):
                self._following.close()
                self._signals.close()
                if self._state.hidden:
                    self._state.hidden.release()
                self._training.saver.end_call()
                models = self._state.scope.models()
                if models:
                    self._process.export_at_exit(functools.partial(export_models, models))

    def _mark(self, finished: bool = False) -> Mark:
        turn, fit, loop = self._call
        place = (fit, 0, self._progress.epochs or 0, self._done, self._training.ledger.position)
        return Mark(*place, finished, turn, kind=protection.LOOP, loop=loop)


class _Iterator:
    def __init__(self, take: Callable[[], Any]) -> None:
        self._take = take

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        try:
            return self._take()
        except BaseException as error:
            hide_our_frames(error)
            raise


def _is_worth_following(training: Training, site: dict[str, Any]) -> bool:
    """One that is not followed runs again after an eviction, to the same end."""
    if training.has_too_many_calls:
        place = f"{site['file']}:{site['line']}"
        training.reporter.protection(Protection(NONE, protection.LOOP, TOO_MANY_CALLS, place))
        return False
    is_brief = _brief_passages.get((site["file"], site["line"]), 0) >= OFTEN and training.ranks.count == 1
    return not is_brief and not training.has_later_checkpoints()
