"""One of the trial's two starts: an ordinary runner in a process of its own, watched through its files."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from .. import checkpoints, starts
from ..child import Child
from ..spec import Spec
from ..streams import Journal, Stream
from .gauges import Gauges
from .stage import SPEC, Stage
from .tally import Tally

# How it ended: by the trial's warning; by itself, well or not; killed, as it overran the warning; with no word.
STOPPED, FINISHED, FAILED, STUCK, LOST = "stopped", "finished", "failed", "stuck", "lost"
_PASSED_ON = ("progress", "epoch", "protection", "notice")
_TIME_LIMIT = ("GPUPORTAL_SECONDS", "GPUPORTAL_BEGAN")
CHUNK_BYTES = 4 << 20


class Attempt:
    def __init__(self, spec: Spec, stage: Stage, number: int, journal: Journal, log: Stream, gauges: Gauges) -> None:
        self._began = self._printed_at = time.monotonic()
        self.launched: float | None = None  # when the script was, once its files had been copied
        self.tally = Tally(time.time())
        self.ending = ""
        self.result: dict[str, Any] = {}
        self.warned: float | None = None  # on the journal's clock
        self.handles_sigterm_since: float | None = None
        self._journal, self._log, self._gauges = journal, log, gauges
        self._folder = stage.root / starts.path(number)
        self._read = {"journal-0.jsonl": 0, "log-0.txt": 0}
        self._training: dict[str, float] = {}
        command = (sys.executable, str(Path(sys.argv[0]).absolute()), SPEC)
        # The trial minds the time limit.
        environment = {name: value for name, value in os.environ.items() if name not in _TIME_LIMIT}
        runner = dataclasses.replace(spec, command=command, arguments=(), interpreter="python")
        self._runner = Child(runner, stage.root, environment, log)

    def watch(self) -> bool:
        """Take in what is new. Return whether the runner is still there."""
        is_running = self._runner.exit_code() is None
        self._pass_on()
        now = time.monotonic()
        if is_running and self._gauges.is_due():
            processes = [process for process in self._runner.processes() if process.pid != self._runner.pid]
            self._gauges.look([process.pid for process in processes])
            if any(process.catches_sigterm for process in processes):
                self.handles_sigterm_since = self.handles_sigterm_since or now
        if self.warned is None:
            active = max(self._printed_at, self._gauges.busy_at, self.launched or now)
            self._training = {"seconds": now - self._began, "idle_seconds": max(0, now - active)}
        return is_running

    def warn(self) -> None:
        """As a scheduler does when it evicts a job."""
        self.warned = time.time()
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._runner.pid, signal.SIGTERM)

    def close(self) -> None:
        """Kill whatever is left, and read its last words."""
        was_running = self._runner.exit_code() is None
        self._runner.close(0 if was_running else 0.2)
        while self._pass_on():
            pass
        with contextlib.suppress(OSError, *checkpoints.GARBLED):
            self.result = json.loads((self._folder / "result.json").read_bytes())
        if self.result:
            self.ending = FAILED if self.result["exit_code"] or self.result["error"] else FINISHED
        else:
            self.ending = STUCK if was_running else STOPPED if self.warned else LOST

    def facts(self) -> dict[str, Any]:
        return {**self.tally.facts(), **self._training, "ending": self.ending, "printed": self._read["log-0.txt"]}

    def _pass_on(self) -> bool:
        """Return whether there may be more."""
        printed = self._new("log-0.txt") if self._log.wait_for_room(0) else b""
        if printed:
            self._read["log-0.txt"] += len(printed)
            self._printed_at = time.monotonic()
            self._log.write(printed)
        lines, newline, _ = self._new("journal-0.jsonl").rpartition(b"\n")
        self._read["journal-0.jsonl"] += len(lines) + len(newline)
        for line in lines.splitlines():
            with contextlib.suppress(*checkpoints.GARBLED):
                self._take(json.loads(line))
        return bool(printed or lines)

    def _take(self, event: dict[str, Any]) -> None:
        self.tally.read(event)
        if event["event"] == "packages":
            self.launched = time.monotonic()
        if event["event"] in _PASSED_ON:
            # With the number of epochs, the portal would show the time left as if all of them were to be trained.
            self._journal.record(**{name: value for name, value in event.items() if name != "epochs"})

    def _new(self, name: str) -> bytes:
        try:
            with (self._folder / name).open("rb") as source:
                source.seek(self._read[name])
                return source.read(CHUNK_BYTES)
        except OSError:
            return b""
