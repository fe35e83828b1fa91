"""When a checkpoint is due, and whether a standby is worth its time."""

from __future__ import annotations

import contextlib
import math
import time
from typing import Iterator

from ..exchange import Plan
from ..protection import LOOP
from .record import Mark

# Standbys may take this share of the time, or these allowances if that is more. Beyond it the alarm replaces them.
SHARE = 0.004
CPU_ALLOWANCE_SECONDS, WALL_ALLOWANCE_SECONDS = 0.3, 5.0
# A loop may go over steps. Once it has had this many checkpoints, those of brief passes are spaced out.
EAGER_CHECKPOINTS, BRIEF_PASS_SECONDS = 30, 1.0
SPACING_SHARE, LONGEST_SPACING_SECONDS = 0.05, 60.0
LONG_PASS_SECONDS = 5.0  # the alarm cannot wait for the end of such a pass


class Pacing:
    def __init__(self, plan: Plan, position: int) -> None:
        self._plan = plan
        self._interval = plan.checkpoint_minutes * 60 if plan.checkpoint_minutes else math.inf
        self._saved_position = position
        self._began = self._tried_at = self._saved_at = self._epoch_ended = time.monotonic()
        self._cpu_spent = self._wall_spent = self._epoch_seconds = 0.0
        self._attempts = 0

    @property
    def is_timed(self) -> bool:
        return self._interval < math.inf

    def seconds_left(self) -> float:
        return self._saved_at + self._interval - time.monotonic()

    def count_from(self, position: int) -> None:
        """Count the interval from a checkpoint that was just restored."""
        self._saved_position = position
        self._saved_at = self._epoch_ended = time.monotonic()

    def note_epoch(self) -> None:
        now = time.monotonic()
        self._epoch_seconds, self._epoch_ended = now - self._epoch_ended, now

    def note_attempt(self) -> None:
        self._attempts += 1

    def note_step_attempt(self) -> None:
        """One that fails must not be made again at every batch."""
        self._tried_at = time.monotonic()

    def note_saved(self, position: int, made: float) -> None:
        self._saved_position, self._saved_at = position, made

    def is_due_in_epoch(self) -> bool:
        return time.monotonic() - max(self._saved_at, self._tried_at) >= self._interval

    def is_due(self, mark: Mark) -> bool:
        epochs = math.inf if self._is_too_soon(mark) else self._plan.checkpoint_epochs or math.inf
        # A restart in mid-epoch would waste that epoch, so such a checkpoint comes at the end of the one before.
        ahead = self._epoch_seconds if self._plan.restarts else 0
        return mark.position - self._saved_position >= epochs or self.seconds_left() <= ahead

    def affords_standby(self, mark: Mark) -> bool:
        if mark.kind == LOOP and self._epoch_seconds >= LONG_PASS_SECONDS:
            return True
        share = SHARE * (time.monotonic() - self._began)
        has_cpu_left = self._cpu_spent <= max(share, CPU_ALLOWANCE_SECONDS)
        return has_cpu_left and self._wall_spent <= max(share, WALL_ALLOWANCE_SECONDS)

    @contextlib.contextmanager
    def paying_for_standby(self) -> Iterator[None]:
        wall, cpu = time.monotonic(), time.thread_time()
        yield
        self._wall_spent += time.monotonic() - wall
        self._cpu_spent += time.thread_time() - cpu

    def _is_too_soon(self, mark: Mark) -> bool:
        if mark.kind != LOOP or self._epoch_seconds >= BRIEF_PASS_SECONDS:
            return False
        now = time.monotonic()
        if self._plan.restarts:  # each checkpoint costs the script's whole start
            return now - self._saved_at < LONGEST_SPACING_SECONDS
        spacing = min(LONGEST_SPACING_SECONDS, max(BRIEF_PASS_SECONDS, SPACING_SHARE * (now - self._began)))
        return self._attempts >= EAGER_CHECKPOINTS and now - self._saved_at < spacing
