"""One Python at a time is followed. Each takes its turn at its first fit, and goes on where the last one left off."""

from __future__ import annotations

import hashlib
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..exchange import Plan
from .pythons import Python
from .record import Saved
from .report import Reporter


@dataclass
class Ledger:
    """What one Python hands on to the next."""

    position: int
    needs: list[str]  # the round's own checkpoint, then those that ended fit calls
    turn: int = 0
    holder: str = ""
    written: float = 0.0
    calls: int = 0
    halted: bool = False  # an eviction has cut a fit short, so nothing that follows may be saved
    outdated: bool = False  # a correction has made the remaining checkpoints useless


@dataclass(frozen=True)
class Command:
    folder: str
    script: str
    text: str

    @classmethod
    def of(cls, words: list[str], working_folder: str) -> Command:
        """The same in every start, though each has its own working folder."""
        for path in (os.path.realpath(working_folder), working_folder):
            words = [word.replace(path, ".") for word in words]
        script = next((word for word in words[1:] if not word.startswith("-")), "")
        return cls(words[0], script.rpartition("/")[2], " ".join(word for word in words[1:] if word != "--"))

    def __str__(self) -> str:
        return f"`python {self.text[:200]}`"


class Turns:
    def __init__(self, plan: Plan, python: Python, reporter: Reporter) -> None:
        self._plan = plan
        self._python = python
        self.reporter = reporter
        self.route: dict[str, Any] = {}  # to the call under way
        self._folder = Path(python.turns_folder)
        self.command = Command.of(python.words, plan.working_folder)

    def take(self, saved: list[Saved]) -> Ledger | None:
        """Return None, having told the user, if this Python must train unprotected."""
        self._folder.mkdir(exist_ok=True)
        ledger = self._read()
        running = self._python.others()
        others = [Command.of(words, self._plan.working_folder) for words in running.values()]
        overlaps = ledger.holder in running or self._python.began < ledger.written
        # Two with the same command could not be told apart in the next start.
        has_twin = self.command in others or self._aside_marker().exists()
        remaining = [] if ledger.outdated else saved
        ledger.turn += 1
        if overlaps or has_twin or not self._owns(ledger.turn, remaining, others) or not self._claim(ledger.turn):
            self._aside_marker().touch()
            self.reporter.notice(
                f"{self.command} runs beside another Python that trains, so its fit calls are neither followed nor "
                "checkpointed, and begin again after an eviction. Run them one after the other, or as separate jobs."
            )
            return None
        ledger.holder = self._python.name
        self.write(ledger)
        return ledger

    def write(self, ledger: Ledger) -> None:
        ledger.written = time.monotonic()
        draft = self._folder / "ledger.part"
        draft.write_bytes(json.dumps(asdict(ledger)).encode())
        draft.replace(self._folder / "ledger.json")

    def describe(self) -> dict[str, Any]:
        """What a checkpoint records, so that the next start can tell whose it is."""
        maker = {"command": asdict(self.command), "crowded": self.is_crowded()}
        return {"code": self._plan.code, "maker": maker, "route": self.route}

    def is_crowded(self) -> bool:
        return any(self._folder.glob("aside-*"))

    def _owns(self, turn: int, saved: list[Saved], others: list[Command]) -> bool:
        """Whether this turn's checkpoints are this Python's. A command may hold the time, or be corrected."""
        makers = {each.mark.turn: (each, Command(**each.maker["command"])) for each in saved if each.maker}
        if turn not in makers or makers[turn][1] == self.command:
            return True
        checkpoint, maker = makers.pop(turn)
        same_script = maker.script == self.command.script
        rivals = [other for other in others if other.script == maker.script or not same_script]
        if rivals or self.is_crowded() or any(each.maker.get("crowded") for each in saved):
            return False
        corrected = checkpoint.is_corrected(self._plan.code)
        if any(other == self.command for _, other in makers.values()) or not (same_script or corrected):
            self.reporter.fail(
                f"Checkpoint {checkpoint.name} was made by {maker}, and {self.command} now trains in its place. Resume "
                "with a script that starts the same Pythons in the same order, or run it again as a new job."
            )
        if not self._python.is_entry:
            self.reporter.notice(f"Checkpoint {checkpoint.name} was made by {maker}, and goes on in {self.command}.")
        return True

    def _claim(self, turn: int) -> bool:
        try:
            (self._folder / f"turn-{turn}").mkdir()  # some clusters' disks have no locks
        except FileExistsError:
            return False
        return True

    def _read(self) -> Ledger:
        try:
            return Ledger(**json.loads((self._folder / "ledger.json").read_bytes()))
        except FileNotFoundError:
            return Ledger(self._plan.position, list(self._plan.base))

    def _aside_marker(self) -> Path:
        return self._folder / f"aside-{hashlib.sha256(ascii(self.command).encode()).hexdigest()}"
