"""Take the script through a trial, and end with a result well before the time limit, whatever the script does."""

from __future__ import annotations

import contextlib
import json
import time
from concurrent.futures import wait
from pathlib import Path
from typing import Any, Callable

from .. import checkpoints, exits, node, room, starts
from ..folder import JobFolder
from ..protection import NONE
from ..spec import FORMAT, Spec
from ..stop import POLL_SECONDS, SIGNAL, Interrupted, Stop, in_background
from ..streams import Journal, Stream
from .attempt import FAILED, LOST, Attempt
from .gauges import Gauges
from .patience import Patience
from .stage import Stage

TRAINING, SAVING, RESUMING, DONE = "training", "saving", "resuming", "done"
# The most that each part may take of the trial's time. None of them runs into the reserve.
TRAIN_SHARE, SAVE_SHARE, SEND_SHARE, END_SHARE, TIDY_SHARE, RESERVE_SHARE = 0.38, 0.12, 0.08, 0.02, 0.02, 0.08
REPORT_SECONDS = 3.0
SETTLE_SECONDS = 2.0  # a scheduler that signals every process may reach the others first
LAST_WORDS_SECONDS = 2.0
FRAMEWORKS = ("jax", "keras", "lightning", "pytorch-lightning", "tensorflow", "tensorflow-cpu", "torch", "transformers")


class Trial:
    """Stands where a start's Supervisor would."""

    def __init__(
        self, spec: Spec, here: Path, folder: JobFolder, number: int, stop: Stop, continued: bool = False
    ) -> None:
        self._spec, self._folder, self._number, self._stop = spec, folder, number, stop
        self._patience = Patience.read(spec.trial or {})
        self._seconds = max(0, min(self._patience.seconds, stop.seconds_left))
        self._end = time.monotonic() + (1 - RESERVE_SHARE) * self._seconds
        self._stage = Stage(here, number)
        self._gauges = Gauges()
        self._attempts: list[Attempt] = []
        self._facts: dict[str, Any] = {"stage": TRAINING}
        self._next_report = 0.0
        self._path = starts.path(number)
        self._journal = stop.during(lambda: room.insist(lambda: Journal(folder, f"{self._path}/journal-0.jsonl")))
        self._log = stop.during(lambda: room.insist(lambda: Stream(folder, f"{self._path}/log-0.txt")))

    def run(self, notices: list[str]) -> int:
        """Return the runner's exit status. The `notices` are about checkpoints that a trial does not send."""
        try:
            return self._conclude(*self._run())
        except Interrupted:
            self._folder.hurry()
            self._journal.record("interrupted", cause=SIGNAL)
            last_words = (self._stage.remove, self._log.close, self._journal.close)
            wait([in_background(work) for work in last_words], LAST_WORDS_SECONDS)
            return self._stop.status

    def _run(self) -> tuple[int, str | None]:
        """Return the exit code and the error of the result."""
        self._describe()
        earlier, most = self._number - self._spec.first_start, self._spec.most_idle_starts
        if most and earlier >= most:
            return exits.FAILED, f"The trial was interrupted {earlier} times. Try it in a pool that evicts less."
        last = self._attempt(SAVE_SHARE)
        saved = last.tally.checkpoint
        if saved:
            self._facts["save"] = {**saved, "seconds": last.tally.save_seconds(last.warned)}
        is_unprotected = last.tally.protection and last.tally.protection["level"] == NONE
        if saved and last.ending not in (FAILED, LOST) and (last.tally.rounds or not is_unprotected):
            self._send(saved)
            self._within(TIDY_SHARE, self._stage.clear_work)
            self._log.write(b"\n--- trial run: started again in a fresh working folder, to resume ---\n")
            self._report(RESUMING)
            last = self._attempt(END_SHARE)
        if last.ending == LOST:
            return exits.KILLED, "The runner was killed, or could not write its files. See the log."
        self._report(DONE)
        return last.result.get("exit_code", 0), last.result.get("error")

    def _describe(self) -> None:
        description, packages = self._stop.during(lambda: (node.describe(), node.packages()))
        self._journal.record("start", format=FORMAT, direct=self._folder.durable, **description)
        self._journal.record("packages", packages=packages)
        frameworks = {name: packages[name] for name in packages if name.lower().replace("_", "-") in FRAMEWORKS}
        self._facts.update(python=description["python"], gpus=description["gpus"], frameworks=frameworks)
        self._facts["direct"] = self._folder.durable
        self._report()

    def _attempt(self, stop_share: float) -> Attempt:
        number = len(self._attempts) + 1
        self._stop.during(lambda: self._stage.prepare(number))
        attempt = Attempt(self._spec, self._stage, number, self._journal, self._log, self._gauges)
        self._attempts.append(attempt)
        try:
            if self._follow(attempt, TRAIN_SHARE, lambda: self._patience.is_over(attempt)):
                attempt.warn()
                self._report(SAVING if number == 1 else None)
                self._follow(attempt, stop_share, bool)
        finally:
            attempt.close()
        if attempt.ending == LOST:
            self._stop.wait_until(time.monotonic() + SETTLE_SECONDS)
        self._stop.check()
        return attempt

    def _follow(self, attempt: Attempt, share: float, is_enough: Callable[[], bool]) -> bool:
        """Return whether it is still running."""
        deadline = self._deadline(share)
        while attempt.watch():
            self._stop.check()
            if is_enough() or time.monotonic() >= deadline:
                return True
            if time.monotonic() >= self._next_report:  # a job that is killed for its memory has no last words
                self._report()
            time.sleep(POLL_SECONDS)
        return False

    def _send(self, saved: dict[str, Any]) -> None:
        """Where a real start would upload the checkpoint through chirp, do that too, and take it away again."""
        if self._spec.access == "shared" or not self._folder.durable:
            return
        source, target = self._stage.root / "checkpoints" / saved["name"], f"incoming/trial-{self._number:04d}"

        def send() -> float:
            began = time.monotonic()
            try:
                self._folder.make_folder(target)
                self._folder.put_all(source, [*checkpoints.paths(source), checkpoints.MANIFEST], target)
                return time.monotonic() - began
            finally:
                with contextlib.suppress(OSError):
                    self._folder.remove(target)

        seconds, error = self._within(SEND_SHARE, send)
        self._facts["save"].update(sent_seconds=seconds, unsent=seconds is None, send_error=error)

    def _within(self, share: float, work: Callable[[], Any]) -> tuple[Any, str]:
        """Return what the work gives, or None and its error. Work that overruns is left to itself."""
        deadline, outcome = self._deadline(share), in_background(work)
        while not wait([outcome], POLL_SECONDS).done:
            self._stop.check()
            if time.monotonic() >= deadline:
                return None, ""
        error = outcome.exception()
        return (None, str(error) or type(error).__name__) if error else (outcome.result(), "")

    def _deadline(self, share: float) -> float:
        return min(self._end, time.monotonic() + share * self._seconds)

    def _report(self, stage: str | None = None) -> None:
        self._facts["stage"] = stage or self._facts["stage"]
        self._next_report = time.monotonic() + REPORT_SECONDS
        self._journal.record(
            "trial",
            **self._facts,
            starts=[attempt.facts() for attempt in self._attempts],
            peak_bytes=self._gauges.peak_bytes,
            opened_gpu=self._gauges.opened_gpu,
        )

    def _conclude(self, exit_code: int, error: str | None) -> int:
        self._end += TIDY_SHARE * self._seconds
        self._within(TIDY_SHARE, self._stage.remove)
        result = {"format": FORMAT, "time": time.time(), "exit_code": exit_code, "error": error, "model": None}

        def publish() -> None:
            self._log.close()
            self._journal.close()
            sizes = {"log_size": self._log.size, "journal_size": self._journal.size}
            content = json.dumps({**result, "outputs": None, **sizes}).encode()
            room.insist(lambda: self._folder.publish(f"{self._path}/result.json", content))

        self._stop.during(publish)
        return exits.FAILED if exit_code or error else exits.SUCCEEDED
