"""What the script's callbacks do to a Python input between epochs.

A replay leaves the callbacks out, and its digests show that only in batches that were read before the checkpoint.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from . import inputs
from .call import FitCall
from .draws import Draws
from .frozen import SCALARS, fingerprint

SAMPLED_ITEMS = 1000


class Meddling:
    def __init__(self, call: FitCall, draws: Draws) -> None:
        self.generators: set[str] = set()  # that callbacks have drawn from
        self._draws = draws
        self._data = call.given.get("x")
        self._before: tuple[dict[str, Any], dict[str, Any]] | None = None
        self._can_tell = False
        with contextlib.suppress(Exception):  # an endless PyDataset has no length
            self._can_tell = call.has_own_callbacks() and inputs.rest_between_epochs(call)

    def watch(self, is_on: bool) -> None:
        self._before = (self._draws.marks(), self._attributes()) if is_on and self._can_tell else None

    def compare(self) -> list[str]:
        """Return the input's attributes that the callbacks under way have changed."""
        if self._before is None:
            return []
        (generators, attributes), now = self._before, self._draws.marks()
        self.generators.update(name for name, mark in generators.items() if now.get(name) != mark)
        return [name for name, mark in self._attributes().items() if attributes.get(name) != mark]

    def _attributes(self) -> dict[str, Any]:
        values = vars(self._data) if inputs.is_sequence(self._data) else {}
        return {name: _mark(value) for name, value in values.items()}


def _mark(value: Any) -> Any:
    if type(value) in (list, tuple):
        return len(value), [_shallow(item) for item in value[:: len(value) // SAMPLED_ITEMS + 1]]
    return fingerprint(value) if type(value) is np.ndarray else _shallow(value)


def _shallow(value: Any) -> Any:
    return repr(value) if type(value) in SCALARS or isinstance(value, np.generic) else id(value)
