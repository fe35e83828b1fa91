"""What a resume can do for a script: the verdict that the form forecasts and the hook reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Iterable

# A resume gives the same bits; goes on with other draws or data order; starts over; cannot be told before it runs.
EXACT, INEXACT, NONE, UNKNOWN = "exact", "inexact", "none", "unknown"
KERAS, LOOP, NAMED, LIGHTNING, TRAINER, OWN = "keras", "loop", "named", "lightning", "trainer", "own"


@dataclass(frozen=True)
class Protection:
    level: str
    method: str = ""
    reason: str = ""
    place: str = ""
    advice: tuple[str, ...] = ()

    def event_fields(self) -> dict[str, Any]:
        return {**asdict(self), "advice": list(self.advice)}


def advice(names: Iterable[str] = (), variable: str = "epoch", count: str = "n") -> tuple[str, str]:
    """The two lines that protect the state that the user names."""
    state = "".join(f", {name}={name}" for name in list(names) or ("model", "optimizer"))
    return "from gpuportal import epochs", f"for {variable} in epochs({count}{state}):"
