"""After each epoch: stage a checkpoint for the supervisor to upload if one is due, and otherwise keep a standby."""

from __future__ import annotations

import math
import shutil
import threading
import time
from pathlib import Path
from typing import Any, Callable

from .. import checkpoints
from ..exchange import Exchange, Plan
from .record import Mark
from .report import Reporter
from .snapshot import Arrays, FitState
from .standby import Standby, Standbys
from .turns import Ledger

MOST_STAGED = 3
ROOM_SECONDS = 5.0
BACKGROUND_BYTES = 32_000_000  # a standby of this size is written beside the next epoch
# Once standbys have used up this allowance and this share of the time, they are spaced out.
ALLOWANCE_SECONDS = 5.0
SHARE = 0.02
SPACING_SECONDS = 2.0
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
        self._interval = plan.checkpoint_minutes * 60 if plan.checkpoint_minutes else math.inf
        self._saved_position = ledger.position
        self._began = self._saved_at = self._kept_at = self._epoch_ended = time.monotonic()
        self._spent = self._epoch_seconds = 0.0
        self._behind = False
        self._thread: threading.Thread | None = None
        self._superseded = threading.Event()

    def count_from(self, position: int) -> None:
        """Count the interval from a checkpoint that was just restored."""
        self._saved_position = position
        self._saved_at = self._epoch_ended = time.monotonic()

    def save_epoch(self, state: FitState, mark: Mark) -> None:
        now = time.monotonic()
        self._epoch_seconds, self._epoch_ended = now - self._epoch_ended, now
        is_dear = self._spent > ALLOWANCE_SECONDS + SHARE * (now - self._began)
        if is_dear and now - self._kept_at < SPACING_SECONDS and not self._is_due(mark):
            return
        self.settle()
        if self._is_due(mark):
            self.save(state, mark)
        else:
            self.stand_by(state, mark, timed=True)
            self._spent += time.monotonic() - now
        self._kept_at = time.monotonic()

    def save(self, state: FitState, mark: Mark) -> None:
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
        if standby:
            self._promote(standby)
        else:
            self._stage(mark, time.monotonic(), lambda folder: state.capture(folder, mark, []).write())

    def stand_by(self, state: FitState, mark: Mark, timed: bool = False, at_once: bool = False) -> Standby | None:
        """`timed`: it becomes a checkpoint if the interval's moment comes before the next epoch's end."""
        self.settle()
        try:
            standby, arrays = self._standbys.capture(state, mark, self._fields(mark))
        except Exception as error:
            self._give_up_standby(error)
            return None
        in_background = not at_once and arrays.size >= BACKGROUND_BYTES
        if not in_background and not self._complete(standby, arrays):
            return None
        timed = timed and self._interval < math.inf

        def follow_up() -> None:
            if in_background and not self._complete(standby, arrays):
                return
            seconds_left = self._saved_at + self._interval - time.monotonic()
            if timed and not self._superseded.wait(seconds_left) and self._has_room():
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

    def _is_due(self, mark: Mark) -> bool:
        epochs = self._plan.checkpoint_epochs or math.inf
        # A restart in mid-epoch would waste that epoch, so such a checkpoint comes at the end of the one before.
        seconds = time.monotonic() - self._saved_at + (self._epoch_seconds if self._plan.restarts else 0)
        return mark.position - self._saved_position >= epochs or seconds >= self._interval

    def _fields(self, mark: Mark) -> dict[str, Any]:
        name = checkpoints.folder_name(mark.position, self._plan.start, self._plan.round)
        return {"name": name, "epoch": mark.epoch, "position": mark.position, "needs": list(self._ledger.needs)}

    def _complete(self, standby: Standby, arrays: Arrays) -> bool:
        try:
            self._standbys.complete(standby, arrays)
        except Exception as error:
            self._give_up_standby(error)
            return False
        return True

    def _give_up_standby(self, error: Exception) -> None:
        self._standbys.discard_draft()
        self._reporter.fault(STANDBY_FAULT, error)

    def _promote(self, standby: Standby) -> None:
        self._stage(standby.mark, standby.made, lambda folder: self._standbys.link(standby, folder))

    def _stage(self, mark: Mark, made: float, write: Callable[[Path], None]) -> None:
        fields = self._fields(mark)
        staged = self._exchange.staging / fields["name"]
        try:
            staged.mkdir()
            write(staged)
            self._exchange.send("staged", **fields, finished=mark.finished)
        except Exception as error:
            shutil.rmtree(staged, ignore_errors=True)
            self._reporter.fault("A checkpoint could not be saved", error)
            return
        self._saved_position, self._saved_at = mark.position, made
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
