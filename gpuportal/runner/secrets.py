"""The job's secrets. They are read once for the whole process, since all that it writes must be masked."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Any, TextIO

from .masking import Filter, Mask
from .names import native
from .spec import Spec

FILE = "secrets.json"

_values: dict[str, str] = {}
_mask = Mask({})


class _MaskedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(masked(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def load(spec: Spec, here: Path) -> None:
    """A file that cannot be read is left for `variables` to report, when there is a result to say so in."""
    global _mask
    if spec.secrets:
        with contextlib.suppress(OSError, ValueError):
            _values.update(json.loads((here / FILE).read_bytes()))
        _mask = Mask(_values)
        sys.stderr = _MaskedStream(sys.stderr)


def variables(spec: Spec) -> dict[str, str]:
    for name in spec.secrets:
        if name not in _values:
            raise ValueError(f"the secret {name} is not in the job folder. Resume the job to send it again.")
    return {name: native(_values[name]) for name in spec.secrets}


def masked(value: Any) -> Any:
    """For anything that JSON can hold."""
    if not _mask:
        return value
    if isinstance(value, dict):
        return {masked(key): masked(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [masked(item) for item in value]
    return _mask.over_text(value) if isinstance(value, str) else value


def new_filter() -> Filter:
    return Filter(_mask)
