"""Store plain data without pickle: its structure as JSON, its arrays in an .npz file."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np


class NotPlain(Exception):
    """The value holds something other than numbers, text, arrays, lists, tuples and dicts, or too many of them."""


class Encoder:
    def __init__(self, most_items: float = math.inf) -> None:
        self.arrays: list[Any] = []
        self._room = most_items

    def encode(self, value: Any) -> Any:
        self._room -= 1
        if self._room < 0:
            raise NotPlain("too many items")
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"scalar": [value.dtype.name, self.encode(value.item())]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self.encode(item) for item in value]
        if type(value) is tuple:
            return {"tuple": [self.encode(item) for item in value]}
        if type(value) is dict:
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        raise NotPlain(type(value).__name__)


def decode(encoded: Any, arrays: list[Any]) -> Any:
    if isinstance(encoded, list):
        return [decode(item, arrays) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    ((kind, content),) = encoded.items()
    if kind == "scalar":
        return np.dtype(content[0]).type(decode(content[1], arrays))
    if kind == "float":
        return float(content)
    if kind == "array":
        return arrays[content]
    return {"tuple": tuple, "dict": dict}[kind](decode(content, arrays))


def save_arrays(path: Path, arrays: list[Any]) -> None:
    if any(array.dtype.hasobject for array in arrays):
        raise NotPlain("an array of Python objects")
    # NumPy's format has no bfloat16 or float8. float32 holds each of their values exactly.
    np.savez(path, *(array.astype("float32") if array.dtype.isbuiltin == 2 else array for array in arrays))


def load_arrays(path: Path) -> list[Any]:
    with np.load(path, allow_pickle=False) as stored:
        return [stored[name] for name in stored.files]
