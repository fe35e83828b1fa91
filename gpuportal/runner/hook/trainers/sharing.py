"""Pickle objects that refer to live ones, to which they must again refer in the next start."""

from __future__ import annotations

import io
import pickle
from typing import Any


def dump(value: Any, shared: dict[str, Any]) -> bytes:
    names = {id(each): name for name, each in shared.items()}

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            return names.get(id(item))

    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()


def load(data: bytes, shared: dict[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return shared[name]

    return Unpickler(io.BytesIO(data)).load()
