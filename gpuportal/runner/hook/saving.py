"""After an epoch or a batch: stage a checkpoint for upload if one is due, and otherwise keep a standby."""

from __future__ import annotations

import shutil
import threading
import time
from pathlib import Path
from typing import Any, Callable

from .. import checkpoints
from ..exchange import Exchange, Plan
from .alarm import Alarm
from .capturing import Declined, Pending, State
from .pacing import Pacing
from .record import Mark
from .report import SAVE_FAULT, Reporter, summary
from .standby import Standby, Standbys
from .timing.stopwatch import saving
from .turns import Ledger

MOST_STAGED = 3
ROOM_SECONDS = 5.0
BACKGROUND_BYTES = 32_000_000  # a standby of this size is written beside the next epoch
STANDBY_FAULT = "The last epoch could not be kept, so an eviction's warning would not save it"


class Saver:
    """Its thread works only between two calls: each begins with `settle`."""

    def __init__(self, exchange: Exchange, plan: Plan, ledger: Ledger, reporter: Reporter) -> None:
        self.restored = ""
        self._exchange = exchange
        self._plan = plan
        self._ledger = ledger
        self._reporter = reporter
        self._standbys = Standbys(exchange)
        self.alarm = Alarm(exchange, reporter)
        self.pacing = Pacing(plan, ledger.position)
        self._failures = 0
        self._behind = self._has_staged = False
        self._thread: threading.Thread | None = None
        self._superseded = threading.Event()

    @saving
    def save_epoch(self, state: State, mark: Mark) -> None:
        self.pacing.note_epoch()
        if self.alarm.is_raised():
            self._answer(state, mark)
        elif self.pacing.is_due(mark):
            self.save(state, mark)
        elif self.pacing.affords_standby(mark):
            with self.pacing.paying_for_standby():
                self.stand_by(state, mark, timed=True)
        else:
            self.alarm.listen()

    def wants_step(self) -> bool:
        """Cheap enough to ask after every batch."""
        return self.alarm.is_raised() or self.pacing.is_due_in_epoch()

    @saving
    def save_step(self, state: State, mark: Mark) -> None:
        if self.alarm.is_raised():
            self._answer(state, mark)
        else:
            self.save(state, mark)
            self.pacing.note_step_attempt()

    @saving
    def end_call(self) -> None:
        self.settle()
        self.alarm.stop_listening()

    def _answer(self, state: State, mark: Mark) -> None:
        with self.alarm.answering():
            if self._fields(mark)["name"] != self.restored:
                self.stand_by(state, mark, at_once=True)

    @saving
    def save(self, state: State, mark: Mark) -> None:
        self.settle()
        name = self._fields(mark)["name"]
        if name == self.restored:  # this start's own standby, stored as the runner handed its sandbox to HTCondor
            self._ledger.needs.append(name)
            return
        standby = None
        if not self._has_room():
            if not (self._exchange.standby / name).exists():
                standby = self.stand_by(state, mark, at_once=True)  # a warning may come during the wait
            if not self._wait_for_room(must=mark.finished):
                self._reporter.notice("Checkpoints are made faster than they can be stored, so some are skipped.")
                return
        self._behind = False
        self.pacing.note_attempt()
        if standby:
            self._promote(standby)
        else:
            self._stage(mark, time.monotonic(), lambda folder: _write(state.capture(folder, mark, [])))

    @saving
    def stand_by(self, state: State, mark: Mark, timed: bool = False, at_once: bool = False) -> Standby | None:
        """`timed`: it becomes a checkpoint if the interval's moment comes before the next epoch's end."""
        self.settle()
        try:
            standby, pending = self._standbys.capture(state, mark, self._fields(mark))
        except Exception as error:
            self._give_up_standby(error)
            return None
        in_background = not at_once and pending.size >= BACKGROUND_BYTES
        if not in_background and not self._complete(standby, pending):
            return None
        timed = timed and self.pacing.is_timed

        def follow_up() -> None:
            if in_background and not self._complete(standby, pending):
                return
            if timed and not self._superseded.wait(self.pacing.seconds_left()) and self._has_room():
                self._promote(standby)

        if in_background or timed:
            self._superseded.clear()
            self._thread = threading.Thread(target=follow_up, name="gpuportal-standby", daemon=True)
            self._thread.start()
        return standby

    def settle(self) -> None:
        if self._thread:
            self._superseded.set()
            self._thread.join()
            self._thread = None

    def _fields(self, mark: Mark) -> dict[str, Any]:
        name = checkpoints.folder_name(mark.position, self._plan.start, self._plan.round, mark.step)
        needs = list(self._ledger.needs)
        return {"name": name, "kind": mark.kind, "epoch": mark.epoch, "position": mark.position, "needs": needs}

    def _complete(self, standby: Standby, pending: Pending) -> bool:
        try:
            self._standbys.complete(standby, pending)
        except Exception as error:
            self._give_up_standby(error)
            return False
        return True

    def _give_up_standby(self, error: Exception) -> None:
        self._standbys.discard_draft()
        self._tell_fault(STANDBY_FAULT, error)

    def _tell_fault(self, what: str, error: Exception) -> None:
        if not isinstance(error, Declined):
            self._reporter.fault(what, error)

    def _promote(self, standby: Standby) -> None:
        def link(folder: Path) -> list[str]:
            self._standbys.link(standby, folder)
            return list(standby.fields["holds"])

        self._stage(standby.mark, standby.made, link)

    def _stage(self, mark: Mark, made: float, write: Callable[[Path], list[str]]) -> None:
        """`write` fills the folder, and says what it holds."""
        fields = self._fields(mark)
        staged = self._exchange.staging / fields["name"]
        try:
            staged.mkdir()
            self._exchange.send("staged", **fields, holds=write(staged), finished=mark.finished)
        except Exception as error:
            shutil.rmtree(staged, ignore_errors=True)
            self._tell_fault(SAVE_FAULT, error)
            self._failures += not isinstance(error, Declined)
            if self._failures > bool(self._has_staged or self.restored):
                self._reporter.suspend_protection(f"Checkpoints cannot be saved ({summary(error)}).")
            return
        self._has_staged, self._failures = True, 0
        self._reporter.restore_protection()
        self.pacing.note_saved(mark.position, made)
        if mark.finished:
            self._ledger.needs.append(fields["name"])

    def _has_room(self) -> bool:
        return len(list(self._exchange.staging.iterdir())) < MOST_STAGED

    def _wait_for_room(self, must: bool) -> bool:
        """The end of a fit waits for as long as it takes, since every later checkpoint needs it."""
        deadline = time.monotonic() + (0 if self._behind else ROOM_SECONDS)
        while not self._has_room():
            if not must and time.monotonic() >= deadline:
                self._behind = True
                return False
            time.sleep(0.02)
        return True


def _write(pending: Pending) -> list[str]:
    pending.write()
    return pending.holds
