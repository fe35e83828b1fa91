"""state.json: where in the script a checkpoint was made, and what its arrays mean."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoints import KERAS

FORMAT = 1
RECORD = "state.json"
STATE = "state.npz"
WEIGHTS = "weights.npz"


@dataclass(frozen=True)
class Mark:
    """Where in the script a checkpoint was made."""

    fit: int  # which call of its Python, from 1. For a loop, how many there were before it
    initial_epoch: int
    epochs: int
    epoch: int
    position: int
    finished: bool
    turn: int = 1  # which of the Pythons that train, from 1
    stopped: bool = False  # a callback has ended the training, though the call may not have returned
    step: int = 0  # batches done in the epoch after `epoch`
    kind: str = KERAS
    loop: int = 0  # which entry into a loop since that call, from 1

    @property
    def call(self) -> tuple[int, int, int]:
        return self.turn, self.fit, self.loop


class Saved:
    """A checkpoint that an earlier start made."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        record = self.read()
        self.mark = Mark(**record["mark"])
        self.code: str = record.get("code", "")
        self.route: dict[str, Any] = record.get("route", {})
        self.maker: dict[str, Any] = record.get("maker", {})

    def read(self) -> dict[str, Any]:
        """Not kept, since a script may have a thousand checkpoints to pass through."""
        record: dict[str, Any] = json.loads((self.folder / RECORD).read_bytes())
        if record["format"] != FORMAT:
            raise ValueError(f"{RECORD} has format {record['format']}, and this runner reads format {FORMAT}")
        return record

    def is_corrected(self, code: str) -> bool:
        """Whether the job's files or arguments have changed since. One that records no code may be from any."""
        return self.code != code
