"""Hear of an eviction in time to save at the end of the batch.

The supervisor's warning is a file. But Slurm signals the script itself, so while we listen, a SIGTERM that would have
killed it is put off until the save is made. A handler of the script's own is never replaced.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from typing import TYPE_CHECKING, Iterator

if TYPE_CHECKING:
    from ..exchange import Exchange
    from .report import Reporter

DEAF, LISTENING, SAVING = "deaf", "listening", "saving"
LOOK_SECONDS = 0.05
PUT_OFF_SECONDS = 20.0


class Alarm:
    def __init__(self, exchange: Exchange, reporter: Reporter) -> None:
        self._exchange = exchange
        self._reporter = reporter
        self._pid = os.getpid()
        self._state = DEAF
        self._is_warned = self._has_answered = False
        self._looked = 0.0
        self._signalled: float | None = None
        os.register_at_fork(after_in_child=self._remove_handler)

    def listen(self) -> None:
        """Promise to ask `is_raised` often."""
        if self._state == DEAF and not self._has_answered:
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._on_sigterm)
            self._become(LISTENING)

    def stop_listening(self) -> None:
        if self._state != DEAF:
            self._remove_handler()
            self._become(DEAF)
            if self._signalled is not None:
                self._die()

    def is_raised(self) -> bool:
        now = time.monotonic()
        if not self._is_warned and now - self._looked >= LOOK_SECONDS:
            self._looked, self._is_warned = now, self._exchange.warned.exists()
        return not self._has_answered and (self._is_warned or self._signalled is not None)

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        self._become(SAVING)
        try:
            yield
        finally:
            self._has_answered = True
            self.stop_listening()

    def script_handles_sigterm(self) -> bool:
        handler = signal.getsignal(signal.SIGTERM)
        return callable(handler) and handler != self._on_sigterm

    def _become(self, state: str) -> None:
        self._state = state
        self._reporter.send("alarm", state=state)

    def _on_sigterm(self, *_: object) -> None:
        if self.script_handles_sigterm():  # its handler has called the one that it replaced
            return
        is_late = self._signalled is not None and time.monotonic() - self._signalled >= PUT_OFF_SECONDS
        # The script may have put this handler back long after we left.
        if self._state == DEAF or self._exchange.stopping.exists() or (is_late and self._state != SAVING):
            self._die()
        elif self._signalled is None:
            self._signalled = time.monotonic()
            reminder = threading.Timer(PUT_OFF_SECONDS, os.kill, (self._pid, signal.SIGTERM))
            reminder.daemon = True
            reminder.start()

    def _remove_handler(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            with contextlib.suppress(ValueError):  # only the main thread may
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _die(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
