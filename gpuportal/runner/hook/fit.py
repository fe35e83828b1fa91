"""Follow the script's fit calls: skip those that an earlier start finished, resume the one it was in, save the rest."""

from __future__ import annotations

import contextlib
import signal
import time
from pathlib import Path
from typing import Any, Iterator

from ..checkpoints import Checkpoint
from ..exchange import Exchange
from .call import FitCall
from .outputs import Outputs, Writers
from .report import Reporter, summary
from .saving import Saver
from .seeding import Seeding
from .snapshot import FitState, Mark

MOST_FITS = 1000  # each ends in a checkpoint, and some scripts call fit once for every batch
STOP_NEWS_SECONDS = 1.0


class Training:
    """What lasts from one fit call to the next. A call is known by its number, counted from the top of the script."""

    def __init__(self, exchange: Exchange, reporter: Reporter, seeding: Seeding) -> None:
        self.exchange = exchange
        self.reporter = reporter
        self.seeding = seeding
        self.plan = exchange.read_plan()
        self.saver = Saver(exchange, self.plan, reporter)
        self.writers = Writers(Path(self.plan.working_folder))
        self.fits = 0
        self.position = 0
        self.saved: dict[int, tuple[Path, Mark]] = {}
        for checkpoint in map(Path, self.plan.resume):
            with self.restoring(checkpoint):
                mark = Mark.read(checkpoint)
                self.saved[mark.fit] = (checkpoint, mark)
        self.resume_fit = max(self.saved, default=0)

    @contextlib.contextmanager
    def restoring(self, checkpoint: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.reporter.fail(
                f"Checkpoint {checkpoint.name} could not be restored ({summary(error)}). Run the script again as a "
                "new job to train from the beginning."
            )


class Fit:
    def __init__(self, training: Training, call: FitCall) -> None:
        self._training = training
        self._call = call
        self.epochs = call.epochs
        self._epoch = call.initial_epoch
        self._number = training.fits
        self._saved = training.saved.get(self._number)
        self._history_is_due = False
        self._protected = self._check_protection()
        plan = training.plan
        outputs = Outputs(Path(plan.working_folder), plan.inputs, training.reporter, training.writers)
        self._state = FitState(call, outputs, training.seeding)

    def prepare(self) -> Mark | None:
        """Return where an earlier start got to in this call, having checked that its checkpoint fits."""
        if not self._saved:
            return None
        checkpoint, mark = self._saved
        with self._training.restoring(checkpoint):
            misfit = self._state.misfit(checkpoint)
        if misfit:
            self._training.reporter.fail(
                f"Checkpoint {checkpoint.name} does not fit the model in fit call {self._number}: {misfit}. The "
                "script must build the same model in every start. Run it again as a new job to train from the "
                "beginning."
            )
        return mark

    def skip(self, history: Any) -> Any:
        """Leave everything as this call did when it finished, and return its History."""
        model = self._call.model
        for callback in (*self._call.callbacks, history):
            callback.set_model(model)
        self._restore()
        history.set_params(self._state.params)
        self._state.fill(history)
        model.history = history
        return history

    def begin(self, params: dict[str, Any]) -> None:
        """Restore only now, because the script's callbacks reset themselves and empty their files as a fit begins."""
        if self._saved:
            self._restore()
            with self._training.restoring(self._saved[0]):
                self._state.callbacks.continue_csv_logs()
                if getattr(self._call.model, "_initial_epoch", None):  # BackupAndRestore would pick another epoch
                    self._call.model._initial_epoch = None
            self._history_is_due = True
        self._state.params = params

    def begin_epoch(self) -> None:
        if self._history_is_due:  # History resets itself after `begin`
            self._history_is_due = False
            self._state.fill(self._call.model.history)

    def count_epoch(self, index: int, logs: dict[str, Any]) -> int:
        self._epoch = int(index) + 1
        self._training.position += 1
        self._state.add_epoch(int(index), logs)
        return self._training.position

    def save_if_due(self) -> None:
        # The last epoch is saved by `finish`, after callbacks such as EarlyStopping have had their last word.
        is_last = self._epoch >= self.epochs or self._call.model.stop_training
        if self._protected and not is_last and self._training.saver.is_due(self._training.position):
            self._training.saver.save(self._state, self._mark(finished=False))

    def finish(self) -> None:
        if self._protected and not self._cut_short_by_eviction():
            self._training.saver.save(self._state, self._mark(finished=True))

    def release(self) -> None:
        self._state.callbacks.release()

    def _check_protection(self) -> bool:
        training = self._training
        if self._number > MOST_FITS:
            training.reporter.notice(
                f"The script has called fit {MOST_FITS} times. Later calls are not checkpointed, so an eviction "
                "would repeat them. Train for many epochs in one call to avoid that."
            )
            return False
        if self._number < training.resume_fit and not self._saved:
            training.reporter.notice(f"Fit call {self._number} left no checkpoint at its end, so it is trained again.")
            return False
        return True

    def _restore(self) -> None:
        assert self._saved
        training, (checkpoint, mark) = self._training, self._saved
        with training.restoring(checkpoint):
            self._state.restore(checkpoint)
            self._epoch, training.position = mark.epoch, mark.position
            training.saver.note(checkpoint.name, mark)
            if self._number == training.resume_fit:
                training.reporter.send("resumed", **Checkpoint.read(checkpoint).event_fields())

    def _mark(self, finished: bool) -> Mark:
        position = self._training.position
        return Mark(self._number, self._call.initial_epoch, self.epochs, self._epoch, position, finished)

    def _cut_short_by_eviction(self) -> bool:
        """A script may answer SIGTERM by stopping its fit, which the next start must not take for finished."""
        if not self._call.model.stop_training:
            return False
        stopping = self._training.exchange.stopping
        # On Slurm the script can hear of the eviction before the supervisor does.
        handles_sigterm = callable(signal.getsignal(signal.SIGTERM))
        deadline = time.monotonic() + (STOP_NEWS_SECONDS if handles_sigterm else 0)
        while not stopping.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return stopping.exists()
