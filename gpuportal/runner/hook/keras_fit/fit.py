"""Follow one fit call: skip it if an earlier start finished it, resume it if that start was in it, and save it."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from ..outputs import Outputs
from ..record import Mark, Saved
from ..report import SAVE_FAULT
from ..training import Training, restoring
from . import csv_logs, snapshot, timer
from .call import FitCall
from .correction import Correction
from .course import FAULT as COURSE_FAULT
from .course import Course
from .draws import Draws
from .replay import Replay
from .snapshot import FitState
from .standing import Standing
from .verdict import Verdict, listed


class Fit:
    def __init__(
        self, training: Training, call: FitCall, saved: Saved | None, standing: Standing, backend: str
    ) -> None:
        self._training = training
        self._call = call
        self._saved = saved = snapshot.own(saved, training.ranks.rank) if saved else None
        self._standing = standing
        self.model = call.model
        self.epochs = call.epochs
        self.first_epoch = self._epoch = call.initial_epoch
        self.is_done = self.must_replay = False
        self.draws = Draws(training.seeding)
        self._number = training.fits
        self._has_run = self._history_is_due = self._metrics_may_differ = self._is_extended = self._has_stopped = False
        self._verdict = Verdict(training, standing, backend, saved is not None)
        self._protected = self._verdict.is_protected
        outputs = Outputs(training.workspace)
        self._state = FitState(call, outputs, training.seeding, training.turns.describe, training.ranks.rank)
        self._state.review = self._tell_protection
        # A replay ends by each worker's own clock, and one that ended alone would leave the others in a collective.
        is_followed = backend == "tensorflow" and self._protected and not training.ranks.spans_nodes
        self._course = self._state.course = Course(self, call, training, standing) if is_followed else None
        self._backend = backend
        self._timer: timer.Timer | None = None
        self._then: dict[str, Any] = {}
        self._silenced_headers: list[Any] = []
        self._correction = None
        if saved and saved.is_corrected(training.plan.code):
            self._correction = Correction(call, saved, training.tell_correction)

    @property
    def batches_done(self) -> int:
        return self._course.tally.batches[0] if self._course else 0

    def prepare(self) -> None:
        """Check that the call's checkpoint fits, and find out what is left to train."""
        if self._course:
            with self._guarded():
                self._course.watch()
            if self._standing.stale and self._course and self._course.outlasts_call:
                self._lose(self._standing.stale)
        if self._saved:
            with restoring(self._saved.name, self._training.reporter):
                self._prepare_resume(self._saved)
        if not self.is_done:
            self._tell_protection()

    def skip(self, history: Any) -> Any:
        """Leave everything as this call did when it finished, and return its History."""
        for callback in (*self._call.callbacks, history):
            callback.set_model(self.model)
        self._restore()
        self._training.seeding.restore(self._then["random"])
        history.set_params(self._state.params)
        self._state.history.fill(history)
        self.model.history = history
        if not self._training.has_later_checkpoints():
            self._tell_protection()
        return history

    def before_begin(self, params: dict[str, Any]) -> None:
        if self._course:
            with self._guarded():
                self._course.begin(params)
        self._timer = timer.attach(self._backend, lambda: bool(self._course and self._course.replay))

    def begin(self, params: dict[str, Any]) -> None:
        """Restore only from now on, because callbacks reset themselves and empty their files as a fit begins."""
        with self._training.reporter.shielded("The callbacks' settings could not be read"):
            self._state.callbacks.note_begin()
            self._state.reach.note_begin()
        if self._saved and getattr(self.model, "_initial_epoch", None):  # BackupAndRestore would pick another epoch
            self.model._initial_epoch = None
        self._state.params = params
        if self.must_replay:
            self.draws.note_begin()
        elif self._saved:
            self._resume()
            self._training.seeding.restore(self._then["random"])

    def restore_variables(self) -> None:
        """At once after a replay's real step, in case the script saves its model when it is signalled."""
        assert self._saved
        with restoring(self._saved.name, self._training.reporter):
            if not self._state.other_model(self._saved):
                self._state.restore_variables(self._saved, self._then["variables"])

    def arrive(self, replay: Replay, loss: str) -> None:
        """The replay is over. `loss` says why the data are not where they were, if so."""
        assert self._saved and self._course
        course = self._course
        self._check_model()
        if self.is_done:
            self._standing.stale = self._standing.stale or loss
            self.model.stop_training = True
            return
        is_reading_ahead = replay.is_mid_epoch or any(each.goes_on for each in course.inputs)
        keeps_draws = course.runs_python and is_reading_ahead and not (loss or replay.is_fresh)
        random = self.draws.not_replayed(self._then["random"]) if keeps_draws else self._then["random"]
        self._resume()
        if replay.is_mid_epoch:
            course.catch_up()
            self._restore(is_again=True)  # the callbacks have begun this epoch before
        self._training.seeding.restore(random)
        if loss:
            self._lose(loss)
        elif replay.is_fresh:
            self._training.reporter.notice("The job resumes with a fresh data order, as it has before.")
        self._tell_protection()

    def break_off_replay(self) -> None:
        """Leave the script its trained model, and the checkpoint as it is."""
        if not self.is_done:
            self._check_model()
            self._resume()
        self._training.ledger.halted = self.model.stop_training = True

    def end_batch(self, step: int, is_first: bool) -> None:
        """`step` goes on counting through the validation."""
        training, saver = self._training, self._training.saver
        if is_first or not self._has_run:  # a resume in mid-epoch has replayed the first batch
            self._has_run = True
            with training.reporter.shielded(COURSE_FAULT):
                self._tell_protection()
                saver.alarm.listen()
        if not (self.model.stop_training or saver.wants_step()) or training.ledger.halted or self._has_stopped:
            return
        assert self._course
        self._course.wait_for_callbacks()
        self._has_stopped = bool(self.model.stop_training)
        is_behind = self._saved and (self._epoch, step) <= (self._saved.mark.epoch, self._saved.mark.step)
        if is_behind or self._course.tally.epoch != self._epoch:  # or BackupAndRestore has chosen the epoch
            return
        with training.reporter.shielded(SAVE_FAULT):
            if not self._has_stopped:
                saver.save_step(self._state, self._mark(step=step))
            elif training.is_evicted():
                training.ledger.halted = True
                saver.stand_by(self._state, self._mark(step=step), at_once=True)

    def recall_history(self) -> dict[str, Any]:
        """Keras's History resets itself after `begin`. Return the last epoch's logs if it had to be filled."""
        if not self._history_is_due:
            return {}
        self._history_is_due = False
        self._state.history.fill(self.model.history)
        return self._state.history.last_logs()

    def count_epoch(self, index: int, logs: dict[str, Any]) -> int:
        self._epoch, self._has_stopped = int(index) + 1, False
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

    def close(self) -> None:
        if self._timer:
            self._timer.remove()
        if self._course:
            self._course.release()
        self._training.saver.end_call()
        for callback in self._silenced_headers:
            callback.append_header = True

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Without its course, a call is still saved at the ends of its epochs."""
        reporter = self._training.reporter
        try:
            yield
        except Exception as error:
            if self._saved and self.must_replay:
                with restoring(self._saved.name, reporter):
                    raise
            reporter.fault(COURSE_FAULT, error)
            with contextlib.suppress(Exception):
                self.close()
            self._course = self._state.course = None
            self._standing.lose(f"{COURSE_FAULT}.")
            self._tell_protection()

    def _tell_protection(self) -> list[str]:
        return self._verdict.tell(self._course, self._state.reach.unsaved)

    def _lose(self, reason: str) -> None:
        self._standing.lose(reason)
        self._training.reporter.notice(reason)

    def _prepare_resume(self, saved: Saved) -> None:
        mark, course, correction = saved.mark, self._course, self._correction
        self._then = snapshot.load(saved)
        then = self._then.get("course")
        self._is_extended = self.epochs > max(mark.epochs, mark.epoch)
        self.is_done = mark.finished and not self._is_extended
        if not (self.is_done or correction):
            self._standing.doubt(self._then.get("inexact", []))
        if course and then:
            self._standing.recall(then)
            course.compiled.kernels.expect(then["kernels"])
        if course and then and not correction:
            self._refuse(self._state.other_call(saved))
            self.must_replay = not (self.is_done and course.compiled.has_run) or course.outlasts_call
            if self.must_replay:
                self.first_epoch = course.plan_replay(then, mark.epoch).first_epoch
            else:
                self._check_model()
            return
        self._prepare_without_replay(saved)
        self.first_epoch = self.epochs if mark.stopped and not self._is_extended else max(mark.epoch, self.first_epoch)
        if correction:
            correction.tell_epochs(self._number, self._is_extended and self._training.has_later_checkpoints())

    def _prepare_without_replay(self, saved: Saved) -> None:
        course = self._course
        if self._correction:
            self._refuse(self._correction.misfit())
        else:
            self._refuse(self._state.other_call(saved))
            if not self.model.built or self._state.other_model(saved):
                self._call.build_variables()
            self._check_model()
        cause = (
            "The script has changed since its checkpoint" if self._correction else "An older runner made the checkpoint"
        )
        if self._training.ranks.spans_nodes and not self._correction:
            cause = "The job has resumed on several nodes"
        reason = f"{cause}, so training goes on with a fresh data order and other random draws."
        if self.is_done:
            self._standing.stale = reason if course and course.outlasts_call else self._standing.stale
            return
        if not self._correction or saved.mark.step or (course and course.has_memory):
            self._standing.lose(reason)
        if course:
            course.reshuffle(saved.mark.epoch - self._call.initial_epoch)
        if saved.mark.step:
            self._training.reporter.notice(
                f"Checkpoint {saved.name} is from the middle of epoch {saved.mark.epoch + 1}, which the corrected "
                "script trains from its first batch, with the checkpoint's weights."
            )

    def _check_model(self) -> None:
        assert self._saved
        with restoring(self._saved.name, self._training.reporter):
            self._refuse(self._state.other_model(self._saved))

    def _refuse(self, misfit: str | None) -> None:
        if misfit and self._saved:
            also = "" if self._correction else " and fit call in every start"
            self._training.reporter.fail(
                f"Checkpoint {self._saved.name} does not fit the model in fit call {self._number}: {misfit}. Resume "
                f"with a script that builds the same model{also}, or run it again as a new job to train from the "
                "beginning."
            )

    def _resume(self) -> None:
        assert self._saved
        self._restore()
        with restoring(self._saved.name, self._training.reporter):
            self._silenced_headers = csv_logs.silence_headers(self._call.callbacks)
        self._history_is_due = True
        self._metrics_may_differ = bool(self._correction)

    def _restore(self, is_again: bool = False) -> None:
        assert self._saved
        training, saved, params = self._training, self._saved, self._state.params
        with restoring(saved.name, training.reporter):
            missed = self._state.restore(saved, self._correction, training.is_crowded(saved))
            training.await_files()
            self._state.params = params or self._state.params
            if self._course and self._then.get("course") and not self._correction:
                self._course.restore(self._then["course"])
            if missed and not self._correction:
                self._standing.doubt([f"The callbacks' changes to {listed(missed)} could not be restored."])
            if is_again:
                return
            self._epoch = saved.mark.epoch
            training.note_restored(saved, ends_call=self.is_done)
            if self._is_extended:
                self.model.stop_training = False
                if training.has_later_checkpoints():
                    training.drop_later_checkpoints()

    def _mark(self, finished: bool = False, stopped: bool = False, step: int = 0) -> Mark:
        ledger = self._training.ledger
        place = (self._number, self._call.initial_epoch, self.epochs, self._epoch, ledger.position)
        return Mark(*place, finished, ledger.turn, stopped, step)
