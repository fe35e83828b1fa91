"""Notice that the script's own handler has had a SIGTERM. From then on its variables say that it is to stop."""

from __future__ import annotations

import contextlib
import os
import signal

from ...exchange import Exchange
from ..alarm import Alarm


class Signals:
    def __init__(self, exchange: Exchange, alarm: Alarm) -> None:
        self._exchange = exchange
        self._alarm = alarm
        self._pipe: tuple[int, int] | None = None
        self._has_come = False

    def watch(self) -> None:
        """Python writes each signal's number to its wake-up descriptor, if no event loop has taken that."""
        if self._pipe is None and self._alarm.script_handles_sigterm():
            self._pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            taken = signal.set_wakeup_fd(self._pipe[1], warn_on_full_buffer=False)
            if taken != -1:
                signal.set_wakeup_fd(taken)
            os.register_at_fork(after_in_child=self.close)

    def has_come(self) -> bool:
        if self._pipe and not self._has_come:
            with contextlib.suppress(BlockingIOError):
                self._has_come = signal.SIGTERM in os.read(self._pipe[0], 1 << 16)
        return self._has_come or self._exchange.stopping.exists()

    def close(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe:
            with contextlib.suppress(ValueError):  # only the main thread may
                taken = signal.set_wakeup_fd(-1)
                if taken != pipe[1]:
                    signal.set_wakeup_fd(taken)
                os.close(pipe[0])
                os.close(pipe[1])
