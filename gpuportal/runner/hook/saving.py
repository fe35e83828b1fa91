"""Decide when to make a checkpoint, and stage it for the supervisor to upload."""

from __future__ import annotations

import shutil
import time

from .. import checkpoints
from ..exchange import Exchange, Plan
from .report import Reporter
from .snapshot import FitState, Mark

MOST_STAGED = 3
ROOM_SECONDS = 5.0


class Saver:
    def __init__(self, exchange: Exchange, plan: Plan, reporter: Reporter) -> None:
        self._exchange = exchange
        self._plan = plan
        self._reporter = reporter
        self._fit_ends: list[str] = []
        self._saved_position = 0
        self._saved_at = time.monotonic()
        self._behind = False

    def is_due(self, position: int) -> bool:
        epochs, minutes = self._plan.checkpoint_epochs, self._plan.checkpoint_minutes
        if epochs and position - self._saved_position >= epochs:
            return True
        return bool(minutes and time.monotonic() - self._saved_at >= minutes * 60)

    def note(self, name: str, mark: Mark) -> None:
        """Count the interval from a checkpoint that was just made or restored."""
        self._saved_position, self._saved_at = mark.position, time.monotonic()
        if mark.finished:
            self._fit_ends.append(name)

    def save(self, state: FitState, mark: Mark) -> None:
        if not self._make_room(must=mark.finished):
            self._reporter.notice("Checkpoints are made faster than they can be stored, so some are skipped.")
            return
        name = checkpoints.folder_name(mark.position, self._plan.start)
        staged = self._exchange.staging / name
        try:
            staged.mkdir()
            state.save(staged, mark)
            self._exchange.send("staged", name=name, epoch=mark.epoch, position=mark.position, needs=self._fit_ends)
        except Exception as error:
            shutil.rmtree(staged, ignore_errors=True)
            self._reporter.fault("A checkpoint could not be saved", error)
        else:
            self.note(name, mark)

    def _make_room(self, must: bool) -> bool:
        """The end of a fit waits for as long as it takes, since every later checkpoint needs it."""
        deadline = time.monotonic() + (0 if self._behind else ROOM_SECONDS)
        while len(list(self._exchange.staging.iterdir())) >= MOST_STAGED:
            if not must and time.monotonic() >= deadline:
                self._behind = True
                return False
            time.sleep(0.02)
        self._behind = False
        return True
