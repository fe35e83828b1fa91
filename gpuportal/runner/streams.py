"""The append-only files of a start: its log and its journal."""

from __future__ import annotations

import json
import threading
import time
from typing import Any

from .folder import JobFolder

BATCH_SECONDS = 0.1
BATCH_BYTES = 1 << 20
BUFFER_BYTES = 32 << 20
RETRY_SECONDS = 0.5
TRIES_AT_CLOSE = 3


class Stream:
    """Appends to a file in the job folder from a thread, so that a slow folder does not slow the writer."""

    def __init__(self, folder: JobFolder, name: str, appending: bool = False) -> None:
        self._folder = folder
        self._name = name
        self._unsent = bytearray()
        self._changed = threading.Condition()
        self._closing = False
        self._failure: OSError | None = None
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

    def close(self) -> None:
        """Return once everything written is in the job folder, or raise OSError."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._sender.join()
        if self._failure:
            raise self._failure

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
                failures += self._closing
                if failures == TRIES_AT_CLOSE:
                    self._failure = error
                    return
                time.sleep(RETRY_SECONDS)
                continue
            self.size += len(batch)
            with self._changed:
                del self._unsent[: len(batch)]
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closing or len(self._unsent) >= BATCH_BYTES, BATCH_SECONDS)


class Journal(Stream):
    def record(self, event: str, **fields: Any) -> None:
        self.write(json.dumps({"event": event, "time": time.time(), **fields}).encode() + b"\n")

    def notice(self, text: str) -> None:
        self.record("notice", text=text)
