"""What a Python's fit calls hand on to each other, and to the next start, about how exact the run still is."""

from __future__ import annotations

import time
from typing import Any

from ..budget import Budget


class Standing:
    def __init__(self, restarts: bool) -> None:
        self.lost: list[str] = []  # why the data order has parted from an uninterrupted run's, for good
        self.doubts: list[str] = []  # why something else may have
        self.stale = ""  # why the data of a finished call are not where it left them, which a later call may feel
        self.replayed_seconds = 0.0
        self._restarts = restarts
        self._earlier_seconds = 0.0
        self._began = time.monotonic()

    def lose(self, reason: str) -> None:
        if reason not in self.lost:
            self.lost.append(reason)

    def doubt(self, reasons: list[str]) -> None:
        self.doubts = list(dict.fromkeys([*self.doubts, *reasons]))

    def recall(self, then: dict[str, Any]) -> None:
        self._earlier_seconds = max(self._earlier_seconds, then["seconds"])
        self.doubt(then["doubts"])
        for reason in then["lost"]:
            self.lose(reason)

    def describe(self) -> dict[str, Any]:
        """Where each checkpoint restarts the script, each needs a replay, which only the training since can pay for."""
        seconds = time.monotonic() - self._began - self.replayed_seconds
        seconds += 0 if self._restarts else self._earlier_seconds
        return {"lost": list(self.lost), "doubts": list(self.doubts), "seconds": seconds}

    def budget(self) -> Budget:
        """What the replays of earlier calls have left."""
        budget = Budget(self._earlier_seconds)
        budget.seconds -= self.replayed_seconds
        return budget
