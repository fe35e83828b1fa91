"""Act on the hook's events that are meant for the supervisor, and journal the rest."""

from __future__ import annotations

import shutil
import time
from pathlib import Path
from typing import Any

from . import workdir
from .context import Context
from .hook import alarm
from .uploads import Staged, Uploader

SLOW_UPLOAD_BYTES_PER_SECOND = 20e6


class Relay:
    """What one run of the script has reported."""

    def __init__(self, context: Context, uploader: Uploader, position: int, resume: list[Path]) -> None:
        self.position = position
        self.unrestored = resume[-1].name if resume else None
        self.has_fit_checkpoint = bool(resume)
        self.has_model = False
        self.model_is_due = False  # a Python that has called fit has not run its exit handlers
        self.left: dict[int, float] = {}  # by process: when it was known to have run them
        self.fit_ended: float | None = None  # when, unless another has begun to train since
        self.error: str | None = None
        self.last_notice = ""
        self.alarm = alarm.DEAF
        self.pace = 0.0  # the time between the last two reports of progress, which is at least a batch's
        self._progressed: float | None = None
        self._context = context
        self._uploader = uploader
        self._standby: dict[str, Any] | None = None

    def pump(self) -> None:
        for fields in self._context.exchange.receive():
            event = fields.pop("event")
            if event in ("epoch", "resumed", "staged", "standby"):
                self.position = max(self.position, fields["position"])
            if event == "staged":
                self.has_fit_checkpoint, self._standby = True, None
                self.fit_ended = time.monotonic() if fields.get("finished") else None
                self._store(self._context.exchange.staging / fields["name"], fields)
            elif event == "standby":
                self.has_fit_checkpoint, self._standby = True, fields
                self._allow_for(self._context.exchange.standby / fields["name"])
            elif event == "error":
                self.error = fields["text"]
            elif event == "alarm":
                self.alarm = fields["state"]
            elif event == "declined":
                self.unrestored = None
            elif event == "export":
                self.has_model, self.model_is_due = True, fields["due"]
                if "pid" in fields:
                    self.left[fields["pid"]] = time.monotonic()
            elif not self._is_repetition(event, fields):
                self._context.journal.record(event, **fields)
            if event == "notice":
                self.last_notice = fields["text"]
            elif event == "resumed":
                self.unrestored = None
            elif event == "progress":
                self.fit_ended = None
                moment = fields["time"]
                self.pace, self._progressed = moment - (self._progressed or moment), moment

    def is_in_fit(self) -> bool:
        """Whether a fit that has saved an epoch still runs, or was killed."""
        return self.has_fit_checkpoint and self.model_is_due and self.fit_ended is None

    def store_standby(self, script_runs: bool = False) -> None:
        """A running hook reuses a standby's files, but only after it has announced what replaces them."""
        standby = self._standby
        if standby is None:
            return
        folder = self._context.exchange.standby / standby["name"]
        if script_runs:
            source, folder = folder, self._context.outgoing / folder.name
            try:
                shutil.copytree(source, folder)
                self.pump()
                is_whole = self._standby is standby
            except OSError:
                is_whole = False
            if not is_whole:
                shutil.rmtree(folder, ignore_errors=True)
                return
        self._standby = None
        self._store(folder, standby)

    def _is_repetition(self, event: str, fields: dict[str, Any]) -> bool:
        """Without chirp, the same start resumes after every checkpoint, and the script's notices all come again."""
        context = self._context
        if not context.continued or event != "notice":
            return context.continued and event == "resumed"
        try:
            return context.journal.has_stored(fields["text"])
        except OSError:
            return False

    def _store(self, folder: Path, fields: dict[str, Any]) -> None:
        place = (fields["epoch"], fields["position"], fields["needs"])
        self._uploader.add(Staged(folder, *place, fields["kind"], tuple(fields["holds"])))

    def _allow_for(self, standby: Path) -> None:
        """With a long interval, the standby may be the first thing that this start has to store."""
        if not self._uploader.stored:
            size = sum(size for size, _ in workdir.files(standby).values())
            self._context.stop.allow(size / SLOW_UPLOAD_BYTES_PER_SECOND)
