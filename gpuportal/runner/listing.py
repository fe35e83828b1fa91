"""Keep files.json, the list of the script's files, up to date."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from typing import Any, Collection

from . import names
from .context import Context
from .workspace import Workspace

LIST_SECONDS = 3.0
SLOWNESS = 20  # listing takes no more than a twentieth of the time
MOST_FILES = 5000


class Lister:
    def __init__(self, context: Context, workspace: Workspace) -> None:
        self._context = context
        self._workspace = workspace
        self._listed: dict[str, Any] | None = None
        self._ended = threading.Event()
        self._writing = threading.Lock()
        threading.Thread(target=self._work, daemon=True).start()

    def finish(self, packed: Collection[str] = ()) -> None:
        self._ended.set()
        with self._writing:
            self._write(packed)

    def _work(self) -> None:
        pause = LIST_SECONDS / 3
        while not self._ended.wait(pause):
            began = time.monotonic()
            with self._writing, contextlib.suppress(OSError):
                if not self._ended.is_set():
                    self._write(())
            pause = max(LIST_SECONDS, min(SLOWNESS * (time.monotonic() - began), 300))

    def _write(self, packed: Collection[str]) -> None:
        outputs = self._workspace.outputs()
        newest = sorted(outputs, key=lambda name: -outputs[name][1])[:MOST_FILES]
        files = [
            {"path": names.portable(name), "size": size, "mtime": mtime / 1e9, "packed": name in packed}
            for name, (size, mtime) in sorted((name, outputs[name]) for name in newest)
        ]
        listed = {"more": len(outputs) - len(files), "files": files}
        if listed != self._listed:
            content = json.dumps({"format": 1, "time": time.time(), **listed}).encode()
            self._context.folder.publish(f"{self._context.path}/files.json", content)
            self._listed = listed
