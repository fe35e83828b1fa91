"""Everybody's GPUs and the queue for them, at one moment. A scheduler lists each GPU once, and this adds them up."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from gpuportal.schedulers.values import PoolQuery

MOST_ON_A_NODE = 1024


@dataclass(frozen=True)
class OwnJob:
    """One of the portal's submissions. The rest says where it runs, for a site that shows a login only its own jobs."""

    token: str
    nodes: str = ""
    gpus_per_node: int = 0
    partition: str = ""


@dataclass(frozen=True)
class Claim:
    """`pool` is the one that a GPU in use counts in, or None if it was reached through none of them."""

    pool: str | None
    is_portals: bool = False


@dataclass
class Gpu:
    """A card, or a MIG instance. It belongs to `pools`, and those in `open_to` would give it to a job."""

    model: str = ""
    pools: set[str] = field(default_factory=set)
    open_to: set[str] = field(default_factory=set)
    is_open: bool = False
    claim: Claim | None = None

    def state(self, pool: str | None = None) -> str:
        """Which of the `Counts` it adds to, for a pool or for the whole cluster."""
        if self.claim is None:
            return "free" if (self.is_open if pool is None else pool in self.open_to) else "offline"
        if pool not in (None, self.claim.pool):
            return "elsewhere"
        return "portal" if self.claim.is_portals else "others"


@dataclass(frozen=True)
class Counts:
    """Each GPU is in one of these. `elsewhere` are a pool's GPUs that are in use, and count outside it."""

    portal: int = 0
    others: int = 0
    elsewhere: int = 0
    free: int = 0
    offline: int = 0

    @property
    def in_use(self) -> int:
        return self.portal + self.others

    @property
    def gpus(self) -> int:
        return self.in_use + self.elsewhere + self.free + self.offline


@dataclass(frozen=True)
class Tally:
    """Of a pool or a cluster. `queued` counts the jobs that wait for GPUs, and is None if the site does not tell."""

    models: Mapping[str, Counts]
    queued: int | None

    @property
    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*(vars(each).values() for each in self.models.values()), strict=True)))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Tally":
        return cls({model: Counts(**each) for model, each in sorted(fields["models"].items())}, fields["queued"])


@dataclass(frozen=True)
class Census:
    """`whole` includes the GPUs that are in no pool."""

    whole: Tally
    pools: Mapping[str, Tally]


def add_up(gpus: Iterable[Gpu], queue: Iterable[tuple[int, set[str]]] | None, pools: Sequence[PoolQuery]) -> Census:
    """`queue` has numbers of waiting jobs, each with the pools that they would take."""
    states: dict[str | None, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for gpu in gpus:
        for name in (None, *gpu.pools):
            states[name][gpu.model][gpu.state(name)] += 1
    queued: Counter[str | None] = Counter()
    for count, names in queue or ():
        queued.update(dict.fromkeys((None, *names), count))

    def tally(name: str | None) -> Tally:
        models = {model: Counts(**counted) for model, counted in sorted(states[name].items())}
        return Tally(models, None if queue is None else queued[name])

    return Census(tally(None), {pool.name: tally(pool.name) for pool in pools})


def condensed(command: str, separator: str, rules: str = "") -> str:
    """Shell that prints each distinct line once, with how often it came in front, since a queue can be very long.

    `rules` are awk's, and may drop or change a line first. It fails if the command does.
    """
    program = f"""
        BEGIN {{ FS = OFS = "{separator}" }}
        $0 == "complete" {{ complete = 1; next }}
        {rules}
        {{ seen[$0]++ }}
        END {{ for (line in seen) print seen[line], line; exit !complete }}
    """
    return f"{{ {command} && echo complete; }} | LC_ALL=C awk {shlex.quote(program)}"


def number(text: str) -> int:
    """0 for anything but a count."""
    whole = text.partition(".")[0]
    return int(whole) if whole.isascii() and whole.isdecimal() and len(whole) < 9 else 0
