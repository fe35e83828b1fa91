"""The reasons to stop before the script has ended, and waits that they cut short."""

from __future__ import annotations

import math
import os
import signal
import threading
import time
from concurrent.futures import Future, wait
from typing import Callable, TypeVar

from .exits import INTERRUPTED, OUT_OF_TIME, SUCCEEDED

T = TypeVar("T")

POLL_SECONDS = 0.05
SIGNAL, TIME, ROOM, RESULT, NODE = "signal", "time", "room", "result", "node"


class Interrupted(Exception):
    """The start must end without a result."""


def margin(limit: float, store_seconds: float) -> float:
    """How long before its limit a start stops: time to end the script, finish one upload and make another."""
    return min(min(max(limit / 20, 15), 600) + 3 * store_seconds, limit / 2)


class Stop:
    def __init__(self) -> None:
        # Not an Event: its lock may be held by the very thread that the handler interrupts.
        self._signalled = False
        self._reason: str | None = None
        self._limit, self._end = _time_limit()
        self._store_seconds = 0.0
        # Off until a start is claimed, so that a limit too short for anything still counts as a start without progress.
        self.minds_time = False
        signal.signal(signal.SIGTERM, self._on_signal)

    @property
    def cause(self) -> str | None:
        """A signal outranks the time limit: it may be a cancel, after which nothing must ask for a requeue."""
        if self._signalled:
            return SIGNAL
        if self._reason is None and self.minds_time and self.seconds_left <= margin(self._limit, self._store_seconds):
            return TIME
        return self._reason

    @property
    def requested(self) -> bool:
        return self.cause is not None

    @property
    def status(self) -> int:
        """What the runner exits with once it has stopped."""
        return {TIME: OUT_OF_TIME, RESULT: SUCCEEDED}.get(self.cause or SIGNAL, INTERRUPTED)

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def request(self, reason: str) -> None:
        self._reason = reason

    def allow(self, store_seconds: float) -> None:
        """Widen the margin for a checkpoint that takes this long to store."""
        self._store_seconds = max(self._store_seconds, store_seconds)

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

    def despite(self, work: Callable[[], T], hurry: Callable[[], None]) -> T:
        """Do work that is worth the time which the scheduler still grants after its request."""
        outcome = in_background(work)
        while not wait([outcome], POLL_SECONDS).done:
            if self.requested:
                hurry()
        if outcome.exception():
            self.check()
        return outcome.result()

    def _on_signal(self, *_: object) -> None:
        self._signalled = True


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


def _time_limit() -> tuple[float, float]:
    """The length of the limit, and its end on the monotonic clock."""
    try:
        limit, began = float(os.environ["GPUPORTAL_SECONDS"]), float(os.environ["GPUPORTAL_BEGAN"])
    except (KeyError, ValueError):
        return 0, math.inf
    return limit, time.monotonic() + limit - max(0, time.time() - began)
