"""The append-only files of a start: its log and its journal."""

from __future__ import annotations

import json
import threading
import time
from typing import Any, Callable

from . import room, secrets
from .folder import JobFolder

BATCH_SECONDS = 0.1
BATCH_BYTES = 1 << 20
BUFFER_BYTES = 32 << 20
RETRY_SECONDS = 0.5
TRIES_AT_CLOSE = 3
# Fields in the runner's own words. A secret that happens to be one of them must not make the journal unreadable.
_OWN_WORDS = ("name", "kind", "needs", "level", "method", "cause")


class Stream:
    """Appends to a file in the job folder from a thread, so that a slow folder does not slow the writer."""

    def __init__(self, folder: JobFolder, name: str, appending: bool = False) -> None:
        self._folder = folder
        self._name = name
        self._unsent = bytearray()
        self._changed = threading.Condition()
        self._closing = False
        self._failure: OSError | None = None
        self._full_since: float | None = None
        folder.write_at(name, 0, b"")
        self.size = folder.size(name) if appending else 0
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    def write(self, data: bytes) -> None:
        with self._changed:
            self._unsent += data
            self._changed.notify_all()

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._unsent) < BUFFER_BYTES, timeout)

    def is_stuck(self) -> bool:
        """Whether the writer has had to stop for lack of room, and none has come."""
        return len(self._unsent) >= BUFFER_BYTES and self._has_been_full_for(room.PATIENCE_SECONDS)

    def close(self, give_up: Callable[[], bool] = bool) -> None:
        """Return once everything written is in the job folder, or raise OSError or OutOfRoom."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        deadline = time.monotonic() + room.PATIENCE_SECONDS
        while self._sender.is_alive():
            self._sender.join(2 * RETRY_SECONDS)
            if self._full_since and (give_up() or time.monotonic() > deadline):
                raise room.OutOfRoom
        if self._failure:
            raise self._failure

    def _has_been_full_for(self, seconds: float) -> bool:
        since = self._full_since
        return since is not None and time.monotonic() - since >= seconds

    def _send(self) -> None:
        failures = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._closing)
                batch = bytes(self._unsent[:BATCH_BYTES])
            if not batch:
                return
            try:
                self._folder.write_at(self._name, self.size, batch)
            except OSError as error:
                self._full_since = (self._full_since or time.monotonic()) if room.is_full(error) else None
                failures += self._closing and not self._full_since
                if failures == TRIES_AT_CLOSE:
                    self._failure = error
                    return
                time.sleep(RETRY_SECONDS)
                continue
            self._full_since = None
            self.size += len(batch)
            with self._changed:
                del self._unsent[: len(batch)]
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closing or len(self._unsent) >= BATCH_BYTES, BATCH_SECONDS)


class Journal(Stream):
    def record(self, event: str, **fields: Any) -> None:
        fields = {name: value if name in _OWN_WORDS else secrets.masked(value) for name, value in fields.items()}
        self.write(json.dumps({"event": event, "time": time.time(), **fields}).encode() + b"\n")

    def notice(self, text: str) -> None:
        self.record("notice", text=text)

    def sample(self, fields: dict[str, Any]) -> None:
        self.record("sample", **fields)

    def has_stored(self, notice: str) -> bool:
        return f'"text": {json.dumps(secrets.masked(notice))}'.encode() in self._folder.read(self._name)
