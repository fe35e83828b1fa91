"""The private folder through which the supervisor and the hook in the script's process talk.

Files rather than a pipe: a script may close descriptors that it does not know, and what the hook wrote must outlast it.
"""

from __future__ import annotations

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .folder import remove_tree


@dataclass(frozen=True)
class Plan:
    """What the hook needs to know about this round of this start."""

    start: int
    working_folder: str
    inputs: dict[str, list[int]]
    checkpoint_epochs: int | None
    checkpoint_minutes: float | None
    # The checkpoints that ended earlier fit calls, in order, then the one to resume from. Empty for a fresh run.
    resume: list[str]
    round: int = 0  # how often the script has exited 85 in this job
    position: int = 0  # epochs finished in earlier rounds
    base: list[str] = field(default_factory=list)  # this round's checkpoint of the script's files: first in `needs`
    code: str = ""
    origin: dict[str, str] | None = None  # kind, label and path
    restarts: bool = False  # each checkpoint restarts the script, as chirp is off
    identity: str = ""  # the same in all of a job's starts and rounds, and in no other job
    sample_seconds: float | None = None
    memory_budget: int | str | None = None


class Exchange:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.staging = root / "staging"  # checkpoints that await their upload
        self.standby = root / "standby"  # the last epoch that no checkpoint holds, stored only on an interruption
        self.export = root / "export"  # the trained model, for model.tar.gz
        self.warned = root / "warned"  # exists once the runner must stop: the hook is to save at its next batch
        self.stopping = root / "stopping"  # exists once the runner no longer waits for that, and signals the script
        self.site = root / "site"  # on the script's PYTHONPATH
        self.private = root / "private"  # the supervisor's own
        self._plan = root / "plan.json"
        self._events = root / "events.jsonl"
        self._received = 0

    def create(self) -> None:
        self.staging.mkdir(parents=True)
        self.standby.mkdir()
        self.export.mkdir()
        self._events.touch()

    def reset(self) -> None:
        """Forget the standby and the model of the script's last run."""
        for folder in (self.standby, self.export):
            remove_tree(folder)
            folder.mkdir()

    def write_plan(self, plan: Plan) -> None:
        self._plan.write_bytes(json.dumps(asdict(plan)).encode())

    def read_plan(self) -> Plan:
        return Plan(**json.loads(self._plan.read_bytes()))

    def send(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, "time": time.time(), **fields}, allow_nan=False)
        with self._events.open("ab", buffering=0) as events:
            # The leading newline ends a line that a full disk cut short.
            events.write(f"\n{line}\n".encode())

    def receive(self) -> list[dict[str, Any]]:
        """Return the events sent since the last call."""
        with self._events.open("rb") as source:
            source.seek(self._received)
            whole, newline, _ = source.read().rpartition(b"\n")
        self._received += len(whole) + len(newline)
        events = []
        for line in filter(None, whole.split(b"\n")):
            try:
                events.append(json.loads(line))
            except ValueError:
                continue
        return events
