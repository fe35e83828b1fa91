"""What the reader hands out."""

from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["epoch", "step"]


@dataclass(frozen=True)
class Progress:
    """`nan_reports` counts the latest successive reports of the training loss that were not finite."""

    epoch: int | None = None
    epochs: int | None = None
    step: int | None = None
    steps: int | None = None
    is_global_step: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    step_seconds: float | None = None
    epoch_seconds: float | None = None
    seconds_left: float | None = None
    nan_reports: int = 0
    nan_since: str = ""
    nan_line: str = ""


@dataclass(frozen=True)
class Point:
    """Replaces, in the series of each of its metrics, the earlier points at `x` or beyond."""

    axis: Unit
    x: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Timing:
    """How long one `unit` of training took, over `covers` seconds. Only timings of one `run` can be compared.

    An item is a sample or a token.
    """

    seconds: float
    unit: Unit | Literal["item"]
    data_seconds: float | None
    covers: float
    place: str
    clock: str
    run: int


@dataclass(frozen=True)
class News:
    points: list[Point] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
