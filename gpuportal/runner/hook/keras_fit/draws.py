"""Tell the random generators that a replay has moved from those that it has not.

Input is read ahead of the training, in another thread. So a generator that the input draws from was saved some batches
further on, and only the replay puts it in the right place.
"""

from __future__ import annotations

from typing import Any

from ..seeding import Seeding
from .frozen import fingerprint


class Draws:
    def __init__(self, seeding: Seeding) -> None:
        self._seeding = seeding
        self._before: dict[str, Any] = {}

    def note_begin(self) -> None:
        self._before = self._seeding.state()

    def note_first_step(self) -> None:
        """Layers that it builds take their seeds from these."""
        now = self._seeding.state()
        self._before.update(python=now["python"], tensorflow=now["tensorflow"])

    def marks(self) -> dict[str, Any]:
        return _marks(self._seeding.state())

    def replayed(self) -> set[str]:
        now = self.marks()
        return {name for name, mark in _marks(self._before).items() if now.get(name) != mark}

    def not_replayed(self, saved: dict[str, Any]) -> dict[str, Any]:
        now, before = self._seeding.state(), self._before
        kept = {name: None for name in ("python", "numpy") if fingerprint(now[name]) != fingerprint(before[name])}
        generators = {
            key: state
            for key, state in saved["generators"].items()
            if now["generators"].get(key) == before["generators"].get(key)
        }
        tensorflow = dict(saved["tensorflow"])
        if now["tensorflow"]["op_seeds"] != before["tensorflow"]["op_seeds"]:
            tensorflow["op_seeds"] = None
        return {**saved, **kept, "generators": generators, "tensorflow": tensorflow}


def _marks(state: dict[str, Any]) -> dict[str, Any]:
    generators = {"python": state["python"], "numpy": state["numpy"], **state["generators"]}
    return {name: fingerprint(each) for name, each in generators.items()}
