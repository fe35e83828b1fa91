"""What the runner measures. None is unknown, and never means zero. Times are in seconds since 1970."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Process:
    pid: int | None
    name: str
    user: str
    memory_mb: float | None


@dataclass(frozen=True)
class Gpu:
    """`ours`: whether the job has a process on it. `foreign` are the processes that are certainly not the job's."""

    index: int | None
    uuid: str = ""
    name: str = ""
    utilisation: float | None = None
    memory_mb: float | None = None
    total_mb: float | None = None
    throttle: tuple[str, ...] | None = None
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    ours: bool | None = None
    foreign: tuple[Process, ...] | None = None

    def __str__(self) -> str:
        return "a GPU" if self.index is None else f"GPU {self.index}"


@dataclass(frozen=True)
class Sample:
    """One node over the `seconds` before `time`. `cpus` are the cores in use, and `io_wait` is a share of the time."""

    time: float
    node: str
    seconds: float
    cpus: float | None = None
    memory_mb: float | None = None
    io_wait: float | None = None
    gpus: tuple[Gpu, ...] | None = None


@dataclass(frozen=True)
class Pace:
    """How training spent the `seconds` before `time`. `step_seconds` is for all the `steps`, with their waits."""

    time: float
    call: str
    place: str
    seconds: float
    steps: int
    step_seconds: float
    unit: str = "step"
    data_seconds: float | None = None
    saving_seconds: float | None = None
    script_saving_seconds: float | None = None
    summary_seconds: float | None = None
    is_last: bool = False  # of its call
