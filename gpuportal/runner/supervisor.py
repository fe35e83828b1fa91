"""One start: run the script, pass on what it reports, and end with a result or an interruption."""

from __future__ import annotations

import contextlib
import json
import shutil
import signal
import time
import traceback
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from . import archive, checkpoints, node, workdir
from .child import Child
from .exchange import Exchange, Plan
from .exits import CHECKPOINTED, FAILED, SUCCEEDED
from .folder import JobFolder, remove_tree
from .spec import FORMAT, Spec
from .stop import POLL_SECONDS, Interrupted, Stop, in_background
from .streams import Journal, Stream
from .uploads import Uploader

# A scheduler that signals every process may reach the script first. So its end counts only if the runner is then
# left alone for a while: longer where the script ended as an evicted one does.
SETTLE_SECONDS = 0.5
SETTLE_SECONDS_AFTER_SIGNAL = 2.0
EVICTED_EXIT_CODES = (128 + signal.SIGTERM, 128 + signal.SIGKILL)

SCRIPT_GRACE_SECONDS = 2.0
LEFTOVER_OUTPUT_SECONDS = 0.3
LAST_WORDS_SECONDS = 2.0


class _SaveSandbox(Exception):
    """A checkpoint lies in a folder that is not durable."""


class Supervisor:
    def __init__(
        self, spec: Spec, here: Path, folder: JobFolder, number: int, stop: Stop, continued: bool = False
    ) -> None:
        self._continued = continued
        self._standby: dict[str, Any] | None = None
        self._spec = spec
        self._here = here
        self._folder = folder
        self._number = number
        self._stop = stop
        self._start = f"starts/{number:04d}"
        self._working_folder = here / "work" / f"{number:04d}"
        self._exchange = Exchange(here / "work" / f"{number:04d}.runner")
        remove_tree(self._working_folder)
        remove_tree(self._exchange.root)
        self._exchange.create()
        self._journal = Journal(folder, f"{self._start}/journal-0.jsonl", continued)
        self._log = Stream(folder, f"{self._start}/log-0.txt", continued)
        self._uploader = Uploader(folder, self._journal)
        self._inputs: workdir.Listing = {}
        self._child: Child | None = None
        self._unrestored: str | None = None
        self._model_is_due = False
        self._error: str | None = None

    def run(self, notices: list[str]) -> int:
        """Return the runner's exit status."""
        try:
            return self._conclude(self._train(notices))
        except Interrupted:
            self._wind_down()
            return self._stop.status
        except _SaveSandbox:
            self._save()
            self._log.close()
            self._journal.close()
            return CHECKPOINTED
        finally:
            shutil.rmtree(self._exchange.root, ignore_errors=True)
            with contextlib.suppress(OSError):
                workdir.discard_inputs(self._working_folder, self._inputs)

    def _train(self, notices: list[str]) -> int:
        """Run the script to its end and return its exit code."""
        try:
            if not self._continued:
                description = self._stop.during(node.describe)
                self._journal.record("start", format=FORMAT, direct=self._folder.durable, **description)
            for text in notices:
                self._journal.notice(text)
            self._stop.during(self._prepare)
            self._child = Child(self._spec, self._working_folder, self._exchange.root, self._log)
        except (OSError, ValueError) as error:
            self._error = f"The script could not be started: {error}"
            return FAILED
        if not self._continued:
            self._journal.record("packages", packages=self._stop.during(node.packages))
        while True:
            exit_code = self._child.exit_code()
            self._relay()
            if exit_code is not None:
                return exit_code
            if self._uploader.stored and not self._folder.durable:
                raise _SaveSandbox
            self._stop.wait_until(time.monotonic() + POLL_SECONDS)

    def _prepare(self) -> None:
        self._inputs = workdir.create(self._here / "inputs", self._working_folder)
        resume = checkpoints.choose(self._folder.checkpoint_roots(self._here), self._journal.notice)
        self._unrestored = resume[-1].name if resume else None
        plan = Plan(
            start=self._number,
            working_folder=str(self._working_folder),
            inputs=self._inputs,
            checkpoint_epochs=self._spec.checkpoint_epochs,
            checkpoint_minutes=self._spec.checkpoint_minutes,
            resume=[str(path) for path in resume],
            code=self._spec.code,
        )
        self._exchange.write_plan(plan)

    def _relay(self) -> None:
        """Act on the hook's events that are meant for the supervisor, and journal the rest."""
        for fields in self._exchange.receive():
            event = fields.pop("event")
            if event == "staged":
                staged = self._exchange.staging / fields["name"]
                self._uploader.add(staged, fields["epoch"], fields["position"], fields["needs"])
            elif event == "standby":
                self._standby = fields
            elif event == "error":
                self._error = fields["text"]
            elif event == "export":
                self._model_is_due = fields["due"]
            elif not (event == "resumed" and self._continued):
                self._journal.record(event, **fields)
            if event == "resumed":
                self._unrestored = None

    def _conclude(self, exit_code: int) -> int:
        result: dict[str, Any] = {"format": FORMAT, "time": time.time(), "exit_code": exit_code, "model": None}
        settle = SETTLE_SECONDS_AFTER_SIGNAL if exit_code in EVICTED_EXIT_CODES else SETTLE_SECONDS
        settled = time.monotonic() + settle
        if self._child:
            self._child.close(LEFTOVER_OUTPUT_SECONDS)
        if exit_code == 0 and self._unrestored and not self._error:
            self._error = (
                f"The script ended without reaching the fit call that checkpoint {self._unrestored} belongs to, so "
                "it did not run as it did before the interruption. Run it again as a new job."
            )
        packed = self._stop.during(self._pack) if exit_code == 0 and not self._error else None
        self._stop.during(self._uploader.finish)
        self._stop.wait_until(settled)
        if packed:
            result["model"] = self._stop.during(lambda: self._store_model(packed))
        self._stop.during(self._log.close)

        # From here on the script's end stands, whatever signal comes.
        self._journal.close()
        result["error"] = self._error
        self._folder.write_at(f"{self._start}/result.part", 0, json.dumps(result).encode())
        self._folder.rename(f"{self._start}/result.part", f"{self._start}/result.json")
        return SUCCEEDED if result["model"] else FAILED

    def _pack(self) -> Path | None:
        if self._model_is_due:
            self._journal.notice(
                "The script left without running Python's exit handlers, so the trained model could not be added to "
                "model.tar.gz. The last checkpoint holds its weights."
            )
        packed = self._exchange.root / archive.NAME
        try:
            is_empty = not archive.pack(self._working_folder, self._inputs, self._exchange.export, packed)
        except Exception as error:
            traceback.print_exc()
            self._error = f"The script finished, but model.tar.gz could not be made: {error}"
            return None
        if is_empty:
            self._journal.notice(
                "model.tar.gz is empty: the script left no file in its working folder and no Keras model."
            )
        return packed

    def _store_model(self, packed: Path) -> dict[str, Any] | None:
        try:
            model = checkpoints.measure(packed)
            self._folder.put(packed, f"{self._start}/{archive.NAME}")
        except OSError as error:
            self._error = f"The script finished, but model.tar.gz could not be stored in the job folder: {error}"
            return None
        return model

    def _wind_down(self) -> None:
        self._folder.hurry()
        self._save()
        self._journal.record("interrupted", cause="signal")
        wait([in_background(self._log.close), in_background(self._journal.close)], LAST_WORDS_SECONDS)

    def _save(self) -> None:
        with contextlib.suppress(OSError):
            self._exchange.stopping.touch()
        if self._child:
            self._end_script(self._child)
        self._relay()
        self._uploader.finish()
        standby = self._standby
        if standby and all(
            checkpoints.rank(standby["name"]) > checkpoints.rank(name) for name in self._uploader.stored
        ):
            folder = self._exchange.standby / standby["name"]
            self._uploader.add(folder, standby["epoch"], standby["position"], standby["needs"])
            self._uploader.finish()

    def _end_script(self, child: Child) -> None:
        if child.exit_code() is None:
            child.terminate()
        deadline = time.monotonic() + SCRIPT_GRACE_SECONDS
        while child.exit_code() is None and time.monotonic() < deadline:
            self._relay()
            time.sleep(POLL_SECONDS)
        child.close(0)
