"""Follow one fit call: skip it if an earlier start finished it, resume it if that start was in it, and save it."""

from __future__ import annotations

from typing import Any

from ..outputs import Outputs
from ..record import Mark, Saved
from ..training import Training, restoring
from . import csv_logs
from .call import FitCall
from .correction import Correction
from .snapshot import FitState

MOST_FITS = 1000  # each ends in a checkpoint, and some scripts call fit once for every batch


class Fit:
    def __init__(self, training: Training, call: FitCall, saved: Saved | None) -> None:
        self._training = training
        self._call = call
        self._saved = saved
        self.model = call.model
        self.epochs = call.epochs
        self.first_epoch = self._epoch = call.initial_epoch
        self.is_done = False
        self._number = training.fits
        self._history_is_due = self._metrics_may_differ = self._is_extended = False
        self._protected = self._check_protection()
        self._state = FitState(call, Outputs(training.workspace), training.seeding, training.turns.describe)
        self._silenced_headers: list[Any] = []
        self._correction = None
        if saved and saved.is_corrected(training.plan.code):
            self._correction = Correction(call, saved, training.tell_correction)

    def prepare(self) -> None:
        """Check that the call's checkpoint fits, and find out what is left to train."""
        saved, reporter = self._saved, self._training.reporter
        if not saved:
            return
        with restoring(saved.name, reporter):
            misfit = self._correction.misfit() if self._correction else self._state.misfit(saved)
        if misfit:
            reporter.fail(
                f"Checkpoint {saved.name} does not fit the model in fit call {self._number}: {misfit}. Resume with a "
                f"script that builds the same model{'' if self._correction else ' and fit call in every start'}, or "
                "run it again as a new job to train from the beginning."
            )
        mark = saved.mark
        self._is_extended = self.epochs > max(mark.epochs, mark.epoch)
        self.is_done = mark.finished and not self._is_extended
        self.first_epoch = self.epochs if mark.stopped and not self._is_extended else max(mark.epoch, self.first_epoch)
        if self._correction:
            self._correction.tell_epochs(self._number, self._is_extended and self._training.has_later_checkpoints())

    def skip(self, history: Any) -> Any:
        """Leave everything as this call did when it finished, and return its History."""
        for callback in (*self._call.callbacks, history):
            callback.set_model(self.model)
        self._restore()
        history.set_params(self._state.params)
        self._state.history.fill(history)
        self.model.history = history
        return history

    def begin(self, params: dict[str, Any]) -> None:
        """Restore only now, because the script's callbacks reset themselves and empty their files as a fit begins."""
        with self._training.reporter.shielded("The callbacks' settings could not be read"):
            self._state.callbacks.note_begin()
        if self._saved:
            self._restore()
            with restoring(self._saved.name, self._training.reporter):
                self._silenced_headers = csv_logs.silence_headers(self._call.callbacks)
                if getattr(self.model, "_initial_epoch", None):  # BackupAndRestore would pick another epoch
                    self.model._initial_epoch = None
            self._history_is_due = True
            self._metrics_may_differ = bool(self._correction)
        self._state.params = params

    def recall_history(self) -> dict[str, Any]:
        """Keras's History resets itself after `begin`. Return the last epoch's logs if it had to be filled."""
        if not self._history_is_due:
            return {}
        self._history_is_due = False
        self._state.history.fill(self.model.history)
        return self._state.history.last_logs()

    def count_epoch(self, index: int, logs: dict[str, Any]) -> int:
        self._epoch = int(index) + 1
        self._training.ledger.position += 1
        self._training.hand_on()
        if self._metrics_may_differ:
            self._metrics_may_differ = False
            with self._training.reporter.shielded("Earlier epochs could not be matched to the script's metrics"):
                self._state.history.match_metrics(list(logs), self.model.history)
                csv_logs.match_columns(self._silenced_headers)
        self._state.history.add(int(index), logs)
        return self._training.ledger.position

    def save_epoch(self, broken_off: bool, short: bool) -> None:
        """A script may answer SIGTERM by ending its epoch or its fit, which the next start must not take for done."""
        training = self._training
        stopped = bool(self.model.stop_training)
        if not self._protected or training.ledger.halted:
            return
        if (stopped or short) and training.is_evicted():
            training.ledger.halted = True
            if not (broken_off or short):
                training.saver.stand_by(self._state, self._mark())
        elif not stopped and self._epoch < self.epochs:
            training.saver.save_epoch(self._state, self._mark())
        elif not broken_off and self._call.has_last_words():
            # The last epoch's checkpoint is made by `finish`, after callbacks such as EarlyStopping have had their say.
            training.saver.stand_by(self._state, self._mark(stopped=stopped))

    def finish(self) -> None:
        training, stopped = self._training, bool(self.model.stop_training)
        if not self._protected or training.ledger.halted:
            return
        if stopped and training.is_evicted():
            training.ledger.halted = True
        else:
            training.saver.save(self._state, self._mark(finished=True, stopped=stopped))

    def release(self) -> None:
        self._training.saver.end_call()
        for callback in self._silenced_headers:
            callback.append_header = True

    def _check_protection(self) -> bool:
        training = self._training
        if training.ledger.calls > MOST_FITS:
            training.reporter.notice(
                f"The script has called fit {MOST_FITS} times. Later calls are not checkpointed, so an eviction "
                "would repeat them. Train for many epochs in one call to avoid that."
            )
            return False
        if training.has_later_checkpoints() and not self._saved:
            training.reporter.notice(f"Fit call {self._number} left no checkpoint at its end, so it is trained again.")
            return False
        return True

    def _restore(self) -> None:
        assert self._saved
        training, saved = self._training, self._saved
        with restoring(saved.name, training.reporter):
            crowded = bool(saved.maker.get("crowded")) or training.turns.is_crowded()
            self._state.restore(saved, self._correction, crowded)
            self._epoch = saved.mark.epoch
            training.note_restored(saved, ends_call=self.is_done)
            if self._is_extended:
                self.model.stop_training = False
                if training.has_later_checkpoints():
                    training.drop_later_checkpoints()

    def _mark(self, finished: bool = False, stopped: bool = False) -> Mark:
        ledger = self._training.ledger
        place = (self._number, self._call.initial_epoch, self.epochs, self._epoch, ledger.position)
        return Mark(*place, finished, ledger.turn, stopped)
