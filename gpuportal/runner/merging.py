"""Put the other nodes' output into the first node's log, in whole lines and each with its node's name."""

from __future__ import annotations

import threading
import time

from .streams import Stream

HOLD_SECONDS = 3.0  # for the first node to end its line, which may be a progress bar
LONGEST_LINE_BYTES = 1 << 16
ROOM_SECONDS = 5.0


class MergedLog:
    def __init__(self, log: Stream) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._held = bytearray()
        self._held_since = 0.0
        self._is_in_line = False

    def wait_for_room(self, timeout: float) -> bool:
        return self._log.wait_for_room(timeout)

    def write(self, data: bytes) -> None:
        """The first node's own output."""
        with self._lock:
            ended, newline, rest = data.rpartition(b"\n")
            if newline:
                self._log.write(ended + newline + self._held)
                self._held.clear()
            self._log.write(rest)
            self._is_in_line = bool(rest) or (self._is_in_line and not newline)

    def add(self, node: str, lines: bytes) -> None:
        """Lines that find no room stay in their node's own log."""
        if self._log.wait_for_room(ROOM_SECONDS):
            self.insert(b"".join(b"[%s] %s\n" % (node.encode(), line) for line in lines.split(b"\n")[:-1]))

    def insert(self, lines: bytes) -> None:
        with self._lock:
            self._held_since = self._held_since if self._held else time.monotonic()
            self._held += lines
        self.flush(HOLD_SECONDS)

    def flush(self, patience: float = 0) -> None:
        with self._lock:
            if self._held and (not self._is_in_line or time.monotonic() - self._held_since >= patience):
                self._log.write(b"\n" * self._is_in_line + self._held)
                self._held.clear()
                self._is_in_line = False


class Lines:
    """Cuts output into whole lines. Of one that was drawn again and again, only the last form is kept."""

    def __init__(self) -> None:
        self._rest = b""

    def take(self, data: bytes) -> bytes:
        *whole, rest = (self._rest + data).split(b"\n")
        self._rest = rest[rest.rstrip(b"\r").rfind(b"\r") + 1 :]
        if len(self._rest) > LONGEST_LINE_BYTES:
            whole, self._rest = [*whole, self._rest], b""
        return b"".join(line.rstrip(b"\r").rpartition(b"\r")[2] + b"\n" for line in whole)

    def finish(self) -> bytes:
        return self.take(b"\n") if self._rest else b""
