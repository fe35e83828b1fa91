"""What a trial has seen so far. workers/trials.py makes it from the journal, and the job's row keeps it."""

from dataclasses import dataclass, field
from typing import Any

from gpuportal.runner.protection import Protection
from jobs import protection, units


@dataclass(frozen=True)
class Place:
    """A checkpoint's."""

    name: str
    epoch: int | None
    step: int
    is_own_files: bool

    def __str__(self) -> str:
        return "the script's own files" if self.is_own_files else units.place(self.epoch, self.step)


@dataclass(frozen=True)
class Run:
    """One of the trial's two starts. `seconds` and `idle_seconds` end with its warning."""

    ending: str = ""
    seconds: float = 0
    idle_seconds: float = 0
    printed: int = 0
    startup_seconds: float | None = None
    steps: int = 0
    step_seconds: float | None = None
    epochs: int = 0
    epoch_seconds: float | None = None
    all_epochs: int | None = None
    rounds: int = 0
    protection: Protection | None = None
    resumed: Place | None = None

    @property
    def has_trained(self) -> bool:
        return bool(self.steps or self.epochs)


@dataclass(frozen=True)
class Save:
    place: Place
    size: int
    seconds: float | None
    sent_seconds: float | None  # through chirp
    unsent: bool
    send_error: str


@dataclass(frozen=True)
class Seen:
    stage: str = ""
    python: str = ""
    frameworks: list[str] = field(default_factory=list)
    gpus: list[str] = field(default_factory=list)
    opened_gpu: bool | None = None
    direct: bool = True
    peak_bytes: int = 0
    runs: list[Run] = field(default_factory=list)
    save: Save | None = None

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Seen":
        """From `dataclasses.asdict`, by way of JSON."""
        runs = [
            Run(**{**run, "protection": _protection(run["protection"]), "resumed": _place(run["resumed"])})
            for run in stored.get("runs", ())
        ]
        save = stored.get("save") and Save(**{**stored["save"], "place": _place(stored["save"]["place"])})
        return cls(**{**stored, "runs": runs, "save": save})


def _place(stored: dict[str, Any] | None) -> Place | None:
    return Place(**stored) if stored else None


def _protection(stored: dict[str, Any] | None) -> Protection | None:
    return protection.read({**stored, "advice": list(stored["advice"])}) if stored else None
