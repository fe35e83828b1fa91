"""Follow one call of a trainer: restore it if an earlier start was in it, report its progress, and save it."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any, Callable, Iterator

from ...protection import EXACT, INEXACT, NONE, Protection
from ..metrics import numbers
from ..outputs import Outputs
from ..process import Process
from ..ranks import MANY_RANKS
from ..record import Mark
from ..report import PROGRESS_FAULT, SAVE_FAULT
from ..timing import stopwatch
from ..torch_export import export_modules
from ..training import TOO_MANY_CALLS, Training, restoring
from . import places
from .parts import Misfit, Parts
from .sigterm import Sigterm
from .snapshot import Snapshot

PROGRESS_SECONDS = 1.0
NAMES = {"lightning": "Lightning's fit", "trainer": "Trainer.train", "keras": "Keras's fit"}


class Call:
    def __init__(self, process: Process, training: Training, parts: Parts) -> None:
        self._process = process
        self._training = training
        self._reporter = training.reporter
        self._parts = parts
        self._earlier_faults = process.faults
        self.saved = training.count_call()
        self._place = place()
        self._sigterm = Sigterm(process.exchange)
        self._snapshot = Snapshot(training, parts, Outputs(training.workspace), self.doubt)
        self._snapshot.notes = lambda: {"seconds": time.monotonic() - self._began, "doubt": self._doubt}
        self.epoch = self._first_epoch = 0
        self._epochs: int | None = None
        self._began = self._epoch_began = self._reported = time.monotonic()
        self._doubt = ""
        self._own: dict[str, Any] = {}
        self._is_protected = self._is_done = False
        process.export_at_exit(lambda process: export_modules({"model": parts.model}, process))
        if self.saved and self.saved.mark.kind != parts.kind:
            self._reporter.fail(
                f"Checkpoint {self.saved.name} was made by {NAMES.get(self.saved.mark.kind, 'a training loop')}, and "
                f"{NAMES[parts.kind]} now trains in its place. Resume with a script that trains in the same way, or "
                "run it again as a new job to train from the beginning."
            )

    def own(self) -> dict[str, Any]:
        """This rank's part of the checkpoint."""
        assert self.saved
        self._own = self._own or self._snapshot.own(self.saved)
        return self._own

    def moves(self) -> places.Moves:
        assert self.saved
        return self._snapshot.moves(self.saved)

    @property
    def is_corrected(self) -> bool:
        return self.saved is not None and self.saved.is_corrected(self._training.plan.code)

    def weigh_own_checkpoint(self, path: str, step: int) -> None:
        """The script has passed a checkpoint. Ours supersedes it, unless it outlasted the start and is further on."""
        if self.saved and places.is_outside(path, self._training.plan.working_folder) and step > self.own()["step"]:
            self._training.leave_to_script(f"it loaded {path}")
            self.saved = None

    def begin(self, epoch: int, epochs: int | None) -> None:
        """Just before the first batch."""
        self.epoch = self._first_epoch = epoch
        self._epochs = epochs
        with self._process.guard(self.saved.name if self.saved else None):
            self._snapshot.attributes.begin()
            if self.saved:
                self._restore()
            self._is_protected = self._check_protection() and not self._is_done
            if self._training.ranks.count > 2:
                self.doubt(MANY_RANKS)
            if not self._training.has_too_many_calls and self._process.faults == self._earlier_faults:
                self._reporter.protection(Protection(EXACT, self._parts.kind, place=self._place))
            if self._is_protected:
                self._sigterm.hold()
                self._training.saver.alarm.listen()
        self._own = {}
        self._epoch_began = time.monotonic()

    def doubt(self, reason: str) -> None:
        if not self._reporter.has_lasting_doubt:
            self._reporter.lasting_doubt(Protection(INEXACT, self._parts.kind, reason, self._place))

    def begin_epoch(self, step: int, steps: int | None) -> None:
        self._epoch_began = time.monotonic()
        self._report(step, steps, {})
        stopwatch.begin_steps()

    def end_step(self, step: int, steps: int | None, metrics: Callable[[], Any], can_save: bool) -> None:
        """`can_save` must be the same on all ranks."""
        if time.monotonic() - self._reported >= PROGRESS_SECONDS:
            with self._reporter.shielded(PROGRESS_FAULT):
                self._report(step, steps, metrics())
        if can_save and self._may_save() and self._training.saver.wants_step():
            with self._saving():
                self._training.saver.save_step(self._snapshot, self._mark(step=step))
        stopwatch.end_step(self.epoch + 1, step)

    def end_epoch(self, metrics: Any, is_last: bool, stopped: bool, short: bool) -> None:
        """A script may answer SIGTERM by ending its epoch or its call, which the next start must not take for done."""
        training = self._training
        self.epoch += 1
        training.ledger.position += 1
        training.hand_on()
        with self._reporter.shielded(PROGRESS_FAULT):
            place = {"epoch": self.epoch, "epochs": self._epochs, "position": training.ledger.position}
            self._reporter.send(
                "epoch", **place, seconds=time.monotonic() - self._epoch_began, metrics=numbers(metrics)
            )
        if not self._may_save():
            return
        with self._saving():
            if (stopped or short) and training.is_evicted():
                training.ledger.halted = True
            elif is_last:
                self._is_protected = False
                training.saver.save(self._snapshot, self._mark(finished=True, stopped=stopped))
                self.release()
            else:
                training.saver.save_epoch(self._snapshot, self._mark())

    def end(self) -> None:
        """A corrected script may be past its new end, and then its call has made no checkpoint of its own."""
        if self._may_save() and self.saved and self._training.ledger.position == self.saved.mark.position:
            self._training.ledger.needs.append(self.saved.name)

    def release(self) -> None:
        self._sigterm.release()
        self._training.saver.end_call()

    def _may_save(self) -> bool:
        return self._is_protected and not self._training.ledger.halted

    def _saving(self) -> Any:
        return self._reporter.shielded(SAVE_FAULT)

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        assert self.saved
        with restoring(self.saved.name, self._reporter):
            try:
                yield
            except Misfit as misfit:
                self._reporter.fail(
                    f"Checkpoint {self.saved.name} does not fit the model in call {self._training.fits} of "
                    f"{NAMES[self._parts.kind]}: {misfit}. Resume with a script that builds the same model, or run it "
                    "again as a new job to train from the beginning."
                )

    def _restore(self) -> None:
        assert self.saved
        training, saved, fields = self._training, self.saved, self.saved.read()
        with self.restoring():
            has_more = self.is_corrected and self._parts.has_more(self.own())
            doubt = self._snapshot.restore(saved, self.own(), has_more)
        doubt = training.ranks.share(next(filter(None, training.ranks.gather(doubt)), ""))
        self.epoch, self._first_epoch = saved.mark.epoch, saved.mark.initial_epoch
        self._began = time.monotonic() - fields["seconds"]
        self._is_done = saved.mark.finished and not has_more
        training.note_restored(saved, ends_call=self._is_done)
        if saved.mark.finished and has_more and training.has_later_checkpoints():
            training.tell_correction(f"Call {training.fits} now trains for longer, so later calls are trained again.")
            training.drop_later_checkpoints()
        if doubt:
            self._reporter.notice(doubt)
        self._doubt = doubt or fields["doubt"]
        if self._doubt:
            self.doubt(self._doubt)

    def _check_protection(self) -> bool:
        training = self._training
        if training.has_too_many_calls:
            self._reporter.notice(TOO_MANY_CALLS)
            self._reporter.protection(Protection(NONE, self._parts.kind, TOO_MANY_CALLS, self._place))
            return False
        return bool(self.saved) or not training.has_later_checkpoints()

    def _mark(self, step: int = 0, finished: bool = False, stopped: bool = False) -> Mark:
        ledger = self._training.ledger
        place = (self._training.fits, self._first_epoch, self._epochs or 0, self.epoch, ledger.position)
        return Mark(*place, finished, ledger.turn, stopped, step, self._parts.kind)

    def _report(self, step: int, steps: int | None, metrics: Any) -> None:
        self._reported = time.monotonic()
        place = {"epoch": self.epoch + 1, "epochs": self._epochs, "step": step, "steps": steps}
        self._reporter.send("progress", **place, metrics=numbers(metrics))


def decline(process: Process, kind: str, what: str) -> None:
    """Say that a call trains unprotected."""
    reason = f"The runner cannot checkpoint {what}, so this training starts from the beginning after an eviction."
    process.reporter.protection(Protection(NONE, kind, reason, place()))
    process.reporter.notice(reason)


def place() -> str:
    """The line of the script that has made the call."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "__main__":
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}" if frame else ""
