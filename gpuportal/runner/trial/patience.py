"""When the trial has seen enough of a start."""

from __future__ import annotations

import time
from dataclasses import dataclass, fields
from typing import Any

from ..protection import NONE, OWN
from .attempt import Attempt

FEW = 3


@dataclass(frozen=True)
class Patience:
    """The spec's `trial`."""

    seconds: float = 1200  # for all of it, unless the scheduler gives less
    train_seconds: float = 5  # from the first step on, so that the speed can be measured
    slow_seconds: float = 30  # for a script whose steps are slow, or cannot be seen
    expected: str = ""  # by the portal's forecast: `own` (it saves itself) or `none` (nothing to follow)

    @classmethod
    def read(cls, given: dict[str, Any]) -> Patience:
        return cls(**{field.name: given[field.name] for field in fields(cls) if field.name in given})

    def is_over(self, attempt: Attempt) -> bool:
        tally, now = attempt.tally, time.monotonic()
        if tally.work.began is not None:
            trained = time.time() - tally.work.began
            return trained >= (self.train_seconds if tally.work.count >= FEW else self.slow_seconds)
        if tally.startup_seconds is not None:  # its first step or pass is under way
            return False
        if tally.rounds:
            return True
        if self.expected == OWN or (tally.resumed and tally.resumed["round"]):
            # Without a handler it saves only when it chooses to, and a warning would show nothing.
            return now - (attempt.handles_sigterm_since or now) >= self.slow_seconds
        if tally.unprotected_since is not None:
            return time.time() - tally.unprotected_since >= self.train_seconds
        return self.expected == NONE and now - (attempt.launched or now) >= 2 * self.slow_seconds
