"""Where a queued job could run, and where it could with less. The same for all schedulers."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuportal.schedulers.values import Handle, Request

SIZES = ("gpus", "cpus", "memory_mb", "disk_mb", "minutes")
UNLIMITED = 10**12
DOWN, RESERVED, MAINTENANCE = "down", "reserved", "maintenance"
# Leftovers smaller than these are not worth proposing.
_USEFUL = {"memory_mb": 1024, "disk_mb": 1024, "minutes": 10}
# Leftovers are rounded down to the first step that they hold twice, so that they do not change with every look.
_STEPS = {"memory_mb": (1024, 256), "disk_mb": (10240, 1024), "minutes": (60, 10)}


@dataclass(frozen=True)
class Machine:
    """A slot, or a node in one partition (`group`), that would take a request if it were empty.

    `whole` and `left` have SIZES. `gpus` and `free` name the GPUs that meet the request, since machines can share them.
    `closed` is DOWN, RESERVED or MAINTENANCE for one that takes no such job now, however empty.
    """

    name: str
    whole: Mapping[str, int]
    left: Mapping[str, int]
    gpus: Sequence[str]
    free: Sequence[str]
    takes_now: bool
    closed: str = ""
    group: str = ""


@dataclass(frozen=True)
class Reach:
    """Counts of GPUs, or of machines for a job that asks for none.

    The job could start on the `free` ones now. The `stranded` ones are unused, but their machines are `short` of sizes.
    """

    matching: int = 0
    free: int = 0
    stranded: int = 0
    short: tuple[str, ...] = ()
    closed: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Setback:
    """A job that is given machines, and is thrown back each time before it starts."""

    reason: str
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wait:
    """The scheduler's word on a queued job. `start` is a Unix time. `limits` are the most that its policy allows."""

    reason: str = ""
    start: int | None = None
    setback: Setback | None = None
    limits: Mapping[str, int] = field(default_factory=dict)


class Survey(ABC):
    """One look at a cluster. Its methods ask the cluster nothing more, and raise Unreachable where they cannot tell.

    `waits` has, by token, the jobs that were still queued. `is_whole` is false if a job may reach unlisted machines.
    """

    waits: dict[str, Wait]
    is_whole: bool = True

    @abstractmethod
    def machines(self, handle: Handle, request: Request) -> list[Machine]:
        """Those that would match, had this job been submitted as `request`."""

    def unmet(self, handle: Handle) -> list[str]:
        """The clauses of the job's requirements that no listed machine meets."""
        return []

    def preempts(self, partition: str) -> bool:
        return False

    def close(self) -> None:  # noqa: B027 (most hold nothing)
        pass


Matcher = Callable[[Request], list[Machine]]


def reach(match: Matcher, request: Request) -> Reach:
    matching = _enough(match(request), request.nodes)
    ready = _enough([machine for machine in matching if machine.takes_now], request.nodes)
    busy = [machine for machine in matching if not machine.takes_now and not machine.closed and machine.free]

    def units(machines: Iterable[Machine], free: bool = False) -> set[str]:
        if not request.gpus:
            return {machine.name for machine in machines}
        return {gpu for machine in machines for gpu in (machine.free if free else machine.gpus)}

    short = [name for name in SIZES if any(machine.left[name] < (getattr(request, name) or 0) for machine in busy)]
    counted = units(machine for machine in matching if not machine.closed)
    closed = {}
    for why in (DOWN, MAINTENANCE, RESERVED):
        if found := units(machine for machine in matching if machine.closed == why) - counted:
            closed[why] = len(found)
            counted |= found
    stranded = units(busy, free=True) - units(ready, free=True)
    return Reach(len(units(matching)), len(units(ready, free=True)), len(stranded), tuple(short), closed)


def smaller(match: Matcher, request: Request) -> dict[str, int]:
    """For each size, the largest value that by itself would find free machines, or else more machines."""
    now = match(request)
    known = {(machine.group, machine.name) for machine in _enough(now, request.nodes)}
    ready = {(machine.group, machine.name) for machine in now if machine.takes_now}
    found: dict[str, int] = {}
    for name in SIZES:
        asked = _asked(request, name)
        if asked <= 1:
            continue
        opened = match(_with(request, {name: 1}))
        roomy = [machine for machine in opened if machine.takes_now]
        left = _rounded(name, _largest([machine.left[name] for machine in roomy], request.nodes))
        others = [machine.whole[name] for machine in opened if (machine.group, machine.name) not in known]
        whole = _largest(others, 1 if known else request.nodes)
        useful = _USEFUL.get(name, 1)
        if known and len(ready) < request.nodes and useful <= left < asked:
            found[name] = left
        elif (useful if known else 1) <= whole < asked:
            found[name] = whole
    usable = [machine for machine in now if machine.takes_now or not known]
    if 0 < (nodes := max(Counter(machine.group for machine in usable).values(), default=0)) < request.nodes:
        found["nodes"] = nodes
    return found


def fitted(match: Matcher, request: Request) -> dict[str, int] | None:
    """The sizes to cut, all at once, for the machine that needs the least cutting. None if no size would match."""
    asked = {name: size for name in SIZES if (size := _asked(request, name))}
    machines = match(_with(request, dict.fromkeys(asked, 1)))
    cuts = [{name: each.whole[name] for name in asked if each.whole[name] < asked[name]} for each in machines]
    return min(cuts, key=lambda cut: (len(cut), -sum(cut[name] / asked[name] for name in cut)), default=None)


def _asked(request: Request, name: str) -> int:
    size: int | None = getattr(request, name)
    return UNLIMITED if size is None else size


def _with(request: Request, sizes: Mapping[str, Any]) -> Request:
    return dataclasses.replace(request, **sizes)


def _enough(machines: list[Machine], nodes: int) -> list[Machine]:
    """A job's nodes are all in one group."""
    counts = Counter(machine.group for machine in machines)
    return [machine for machine in machines if counts[machine.group] >= nodes]


def _largest(sizes: list[int], nodes: int) -> int:
    """That this many machines have."""
    return sorted(sizes)[-nodes] if len(sizes) >= nodes else 0


def _rounded(name: str, size: int) -> int:
    if size >= UNLIMITED:
        return size
    size -= 5 * (name == "minutes")  # the window comes nearer while the user reads
    return next((size // step * step for step in _STEPS.get(name, ()) if size >= 2 * step), size)
