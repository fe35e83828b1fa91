"""Read spec.json, the portal's description of what to run."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1


@dataclass(frozen=True)
class Spec:
    entry: str
    arguments: tuple[str, ...]
    seed: int
    checkpoint_epochs: int | None
    checkpoint_minutes: float | None
    access: str

    @classmethod
    def read(cls, path: Path) -> Spec:
        fields = json.loads(path.read_bytes())
        if fields["format"] != FORMAT:
            raise ValueError(f"{path} has format {fields['format']}, and this runner reads format {FORMAT}.")
        return cls(
            entry=_native(fields["entry"]),
            arguments=tuple(_native(argument) for argument in fields["arguments"]),
            seed=fields["seed"] % 2**32,  # the range that NumPy and PYTHONHASHSEED accept
            checkpoint_epochs=fields.get("checkpoint_epochs"),
            checkpoint_minutes=fields.get("checkpoint_minutes"),
            access=fields["access"],
        )


def _native(text: str) -> str:
    """The portal names files in UTF-8, whatever the locale of this node."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))
