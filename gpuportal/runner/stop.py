"""The scheduler's request to stop, and waits that it cuts short."""

from __future__ import annotations

import signal
import threading
import time
from concurrent.futures import Future, wait
from typing import Callable, TypeVar

from .exits import INTERRUPTED

T = TypeVar("T")

POLL_SECONDS = 0.05


class Interrupted(Exception):
    """The runner got SIGTERM."""


class Stop:
    def __init__(self) -> None:
        # Not an Event: its lock may be held by the very thread that the handler interrupts.
        self.requested = False
        signal.signal(signal.SIGTERM, self._request)

    @property
    def status(self) -> int:
        """What the runner exits with once it has stopped."""
        return INTERRUPTED

    def check(self) -> None:
        if self.requested:
            raise Interrupted

    def wait_until(self, moment: float) -> None:
        while time.monotonic() < moment and not self.requested:
            time.sleep(min(POLL_SECONDS, max(0, moment - time.monotonic())))
        self.check()

    def during(self, work: Callable[[], T]) -> T:
        """Do work that may take long, and abandon it if the request comes."""
        outcome = in_background(work)
        while not wait([outcome], POLL_SECONDS).done:
            self.check()
        self.check()
        return outcome.result()

    def _request(self, *_: object) -> None:
        self.requested = True


def in_background(work: Callable[[], T]) -> Future[T]:
    """Like an executor's submit, on a thread that the process does not wait for."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
