"""Watch the job folder while the script runs: for requests for its files, and for a later start."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
import threading
import time
from pathlib import Path
from typing import Any

from . import checkpoints, names, starts
from .context import Context
from .folder import remove_tree
from .stop import RESULT

POLL_SECONDS = 1.0
MOST_UNREADABLE = 5  # a request may be caught half written
_REQUEST = re.compile(r"([0-9]+)\.json")


class Liaison:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._folder = context.folder
        self._answered: set[str] = set()
        self._unreadable: dict[str, int] = {}
        threading.Thread(target=self._watch_starts, daemon=True).start()
        if self._folder.durable:
            threading.Thread(target=self._serve, daemon=True).start()

    def _watch_starts(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                os.utime(self._context.exchange.root)  # tells later starts that this one is alive
                if starts.has_result(self._folder, self._context.number + 1):
                    self._context.stop.request(RESULT)
            time.sleep(2 * POLL_SECONDS)

    def _serve(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with contextlib.suppress(OSError):
                matches = map(_REQUEST.fullmatch, self._folder.names("requests"))
                asked = {match[1] for match in matches if match}
                self._answered &= asked
                for request in sorted(asked - self._answered, key=int):
                    if not self._context.is_superseded():
                        self._answer(request)

    def _answer(self, request: str) -> None:
        if not self._folder.exists(f"replies/{request}.json"):
            try:
                reply = self._send(
                    names.native(json.loads(self._folder.read(f"requests/{request}.json"))["path"]), request
                )
            except checkpoints.GARBLED:
                self._unreadable[request] = self._unreadable.get(request, 0) + 1
                if self._unreadable[request] < MOST_UNREADABLE:
                    return
                reply = {"error": "The request cannot be read."}
            self._folder.publish(f"replies/{request}.json", json.dumps(reply).encode())
        self._answered.add(request)

    def _send(self, name: str, request: str) -> dict[str, Any]:
        copy = self._context.exchange.private / "reply"
        try:
            path = names.inside(self._context.working_folder, name)
            if path is None or not _copy_plain_file(path, copy):
                return {"error": "It is not a plain file in the script's working folder."}
            reply = checkpoints.measure(copy)
            self._folder.put(copy, f"replies/{request}")
            return reply
        except OSError as error:
            self._folder.remove(f"replies/{request}")
            return {"error": f"It could not be copied: {error.strerror or error}."}
        finally:
            remove_tree(copy)


def _copy_plain_file(source: Path, target: Path) -> bool:
    """Copies only what is there now, since the script may be adding to it as fast."""
    if source.is_symlink() or not source.is_file():
        return False
    with os.fdopen(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as content:
        status = os.fstat(content.fileno())
        with target.open("wb") as copy:
            for chunk in iter(lambda: content.read(min(status.st_size - copy.tell(), 1 << 20)), b""):
                copy.write(chunk)
    return stat.S_ISREG(status.st_mode)
