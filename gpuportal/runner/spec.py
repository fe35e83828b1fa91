"""Read spec.json, the portal's description of what to run."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .names import native

FORMAT = 1


@dataclass(frozen=True)
class Origin:
    """Another job's artifact, from which this job starts."""

    kind: str  # "model" or "checkpoint"
    paths: tuple[str, ...]  # the archive; or the checkpoints that are needed, then the one to start from
    label: str


@dataclass(frozen=True)
class Spec:
    entry: str
    arguments: tuple[str, ...]
    seed: int
    checkpoint_epochs: int | None
    checkpoint_minutes: float | None
    access: str
    first_start: int = 1
    interpreter: str = "python"
    code: str = ""
    keep_checkpoints: int | None = None
    most_idle_starts: int | None = None
    outputs: tuple[str, ...] = ()
    origin: Origin | None = None
    identity: str = ""
    command: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    commit: str = ""
    nodes: int = 1
    secrets: tuple[str, ...] = ()
    datasets: tuple[dict[str, Any], ...] = ()
    trial: dict[str, Any] | None = None
    sample_seconds: float | None = None
    memory_budget: int | str | None = None  # megabytes, or "auto"

    @classmethod
    def read(cls, path: Path) -> Spec:
        fields = json.loads(path.read_bytes())
        if fields["format"] != FORMAT:
            raise ValueError(f"{path} has format {fields['format']}, and this runner reads format {FORMAT}.")
        origin = fields.get("origin")
        return cls(
            entry=native(fields["entry"]),
            arguments=tuple(native(argument) for argument in fields["arguments"]),
            seed=fields["seed"] % 2**32,  # the range that NumPy and PYTHONHASHSEED accept
            checkpoint_epochs=fields.get("checkpoint_epochs"),
            checkpoint_minutes=fields.get("checkpoint_minutes"),
            access=fields["access"],
            first_start=fields.get("first_start") or 1,
            interpreter=fields.get("interpreter") or "python",
            identity=fields.get("identity") or "",
            command=tuple(native(word) for word in fields.get("command") or ()),
            variables=tuple((name, native(value)) for name, value in (fields.get("variables") or {}).items()),
            commit=fields.get("commit") or "",
            nodes=fields.get("nodes") or 1,
            secrets=tuple(fields.get("secrets") or ()),
            datasets=tuple(fields.get("datasets") or ()),
            trial=fields.get("trial"),
            sample_seconds=fields.get("sample_seconds"),
            memory_budget=fields.get("memory_budget"),
            code=fields.get("code") or "",
            keep_checkpoints=fields.get("keep_checkpoints"),
            most_idle_starts=fields.get("most_idle_starts"),
            outputs=tuple(native(pattern) for pattern in fields.get("outputs") or ()),
            origin=Origin(origin["kind"], tuple(origin["paths"]), origin["label"]) if origin else None,
        )
