"""Send events to the supervisor without ever raising into the script."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Any, Iterator, NoReturn

from ..exchange import Exchange
from ..protection import NONE, Protection

SAVE_FAULT = "A checkpoint could not be saved"
PROGRESS_FAULT = "Progress could not be reported"


class Reporter:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._noticed: set[str] = set()
        self._protection: Protection | None = None
        self._doubt: Protection | None = None
        self._is_suspended = False
        self.is_quiet = False  # of several ranks, the first speaks for all

    @classmethod
    def at(cls, exchange: str) -> Reporter:
        return cls(Exchange(Path(exchange)))

    @property
    def has_verdict(self) -> bool:
        return self._protection is not None

    @property
    def has_lasting_doubt(self) -> bool:
        return self._doubt is not None

    @property
    def is_unprotected(self) -> bool:
        return self._protection is not None and self._protection.level == NONE

    def send(self, event: str, **fields: Any) -> None:
        if not self.is_quiet or event == "error":
            self._send(event, fields)

    def _send(self, event: str, fields: dict[str, Any]) -> None:
        try:
            self._exchange.send(event, **fields)
        except OSError:
            if event == "notice":  # the disk is full, but the log needs none
                _print(fields["text"])

    def notice(self, text: str, topic: str | None = None) -> None:
        """Tell the user once for each topic, since what happens in one epoch tends to happen in all."""
        if (topic or text) not in self._noticed:
            self._noticed.add(topic or text)
            self.send("notice", text=text)

    def notice_once(self, text: str) -> None:
        """Once in the whole start, for what a script that exits 85 would say in each of its processes."""
        marker = self._exchange.root / f"noticed-{hashlib.sha256(ascii(text).encode()).hexdigest()}"
        if not marker.exists():
            self.notice(text)
            with contextlib.suppress(OSError):
                marker.touch()

    def protection(self, verdict: Protection, any_rank: bool = False) -> None:
        verdict = self._doubt if self._doubt and verdict.level != NONE else verdict
        if verdict != self._protection and (any_rank or not self.is_quiet):
            self._protection = verdict
            self._send("protection", verdict.event_fields())

    def lasting_doubt(self, verdict: Protection) -> None:
        """The run has left the path of an uninterrupted one, which no later call can undo."""
        self._doubt = verdict
        self.protection(verdict)

    def suspend_protection(self, reason: str) -> None:
        """The verdict on the script stands, but does not count while saving fails."""
        if not self._is_suspended:
            self._is_suspended = True
            self.send("protection", **Protection(NONE, reason=reason).event_fields())

    def restore_protection(self) -> None:
        if self._is_suspended and self._protection:
            self.send("protection", **self._protection.event_fields())
        self._is_suspended = False

    def fault(self, what: str, error: Exception) -> None:
        self.notice(f"{what} ({summary(error)}). The script goes on.", topic=f"{what}: {type(error)}")

    @contextlib.contextmanager
    def shielded(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fault(what, error)

    def fail(self, text: str) -> NoReturn:
        """End the job. An exception would not do: the script could catch it and train on from the wrong state."""
        self.send("error", text=text)
        _print(text)
        os._exit(1)


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _print(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"\ngpuportal: {text}\n".encode(errors="replace"))
