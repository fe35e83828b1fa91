"""How long a resume may spend on reading input again, to get back to the batch at which it stopped."""

from __future__ import annotations

import os
import time

LEAST_SECONDS = 60.0
SHARE = 0.1  # of the training time that the checkpoint saves


class Budget:
    """Runs from when it is made."""

    def __init__(self, trained_seconds: float = 0.0) -> None:
        try:
            self.seconds = float(os.environ["GPUPORTAL_REPLAY_SECONDS"])
        except (KeyError, ValueError):
            self.seconds = max(LEAST_SECONDS, SHARE * trained_seconds)
        self._began = time.monotonic()

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    def is_spent(self) -> bool:
        return self.spent >= self.seconds
