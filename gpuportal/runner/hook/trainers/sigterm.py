"""Keep an eviction's SIGTERM from a handler until the checkpoint is saved.

Slurm signals every process at once. Lightning's handler would end the fit in mid-step, and a script's would set a flag
that the checkpoint then holds. The supervisor sends SIGTERM again once the hook has answered, so nothing is lost.
"""

from __future__ import annotations

import os
import signal
from typing import Any

from ...exchange import Exchange
from ..training import is_eviction


class Sigterm:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._pid = os.getpid()
        self._handler: Any = None
        self._is_holding = False

    def hold(self) -> None:
        handler = signal.getsignal(signal.SIGTERM)
        if callable(handler) and not self._is_holding:
            self._handler, self._is_holding = handler, True
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def release(self) -> None:
        self._is_holding = False
        if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, self._handler)

    def _on_sigterm(self, *arguments: Any) -> None:
        if not (self._is_holding and os.getpid() == self._pid and self._will_come_again()):
            self._handler(*arguments)

    def _will_come_again(self) -> bool:
        return is_eviction(self._exchange) and not self._exchange.stopping.exists()
