"""What goes into a scheduler and what comes out, in the same terms for all of them."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuportal.schedulers.site_options import SiteOptions

Flags = Mapping[str, bool | int | str]


@dataclass(frozen=True)
class Request:
    """One submission. All of it is checked before it is written anywhere.

    `token` is lower-case hexadecimal. `folder` is absolute, or relative to the account's home.
    `flags` are HTCondor's: `+Attribute` or a site's `want_...` command, with its value. `partitions` are Slurm's.
    `setup` (shell lines), `python` (a path or a command's name) and the image `container` are the environment.
    `gpus`, `cpus` and `memory_mb` are for each of the `nodes`. `transfers` are the `places` that HTCondor brings to the
    node at each start, beside the job folder's own files. `binds` are paths that the job reads where they are, which
    a container on Slurm must be shown.
    """

    token: str
    folder: str
    gpus: int
    cpus: int
    memory_mb: int
    disk_mb: int
    minutes: int | None
    flags: Flags = field(default_factory=dict)
    partitions: tuple[str, ...] = ()
    setup: str = ""
    python: str = "python3"
    site: SiteOptions = field(default_factory=SiteOptions)
    nodes: int = 1
    transfers: tuple[str, ...] = ()
    container: str = ""
    binds: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """The same for requests that the same machines match."""
        sizes = (self.nodes, self.gpus, self.cpus, self.memory_mb, self.disk_mb, self.minutes)
        schemes = sorted({place.partition("://")[0] for place in self.transfers if "://" in place})
        return repr((sizes, sorted(self.flags.items()), self.partitions, self.site, self.container, schemes))


@dataclass(frozen=True)
class Handle:
    """A submission that the scheduler has taken. The token guards against an id that was used again."""

    token: str
    folder: str
    id: str


@dataclass(frozen=True)
class Absent:
    """No trace of a submission was found. A submit begun `attempted_seconds_ago` may yet arrive; None: none began."""

    attempted_seconds_ago: float | None

    def may_yet_arrive(self, settle_seconds: float) -> bool:
        return self.attempted_seconds_ago is not None and self.attempted_seconds_ago < settle_seconds


class Phase(enum.Enum):
    QUEUED = "queued"
    RUNNING = "running"
    HELD = "held"
    ENDED = "ended"  # definitely, and for good
    MISSING = "missing"  # the scheduler answered, and neither its queue nor its records have the job
    UNKNOWN = "unknown"  # in the queue, in a state that is passing or not known here


class Cause(enum.Enum):
    """Why a job is held or has ended."""

    EXITED = "exited"
    CANCELLED = "cancelled"
    TIME = "time"
    MEMORY = "memory"
    DISK = "disk"
    EVICTED = "evicted"  # preempted or on a failed node, and not requeued
    FAULT = "fault"  # a passing fault of the cluster, such as a failed transfer or launch
    OTHER = "other"


@dataclass(frozen=True)
class Status:
    """`reason` is the scheduler's own explanation, if it gives one that says something.

    `requeues` is False when the scheduler is known not to put this job back in its queue, and None if unknown.
    """

    phase: Phase
    cause: Cause | None = None
    reason: str = ""
    exit_code: int | None = None
    node: str = ""
    requeues: bool | None = None


@dataclass(frozen=True)
class Allocation:
    """One stay of a job on its nodes, in the scheduler's seconds since 1970. `ended` is None if it tells no end."""

    began: float
    ended: float | None = None
    node: str = ""
    partition: str = ""


@dataclass(frozen=True)
class PoolQuery:
    """Which GPUs are a pool's: HTCondor's slots that match `constraint` (all, if empty), or Slurm's `partition`.

    `flags` tell which of HTCondor's idle jobs wait for it.
    """

    name: str
    constraint: str = ""
    partition: str = ""
    flags: Flags = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class PoolUsage:
    """A GPU in use counts in one pool. `free` can be less than `gpus - in_use` where pools share nodes."""

    name: str
    gpus: int
    in_use: int
    free: int


@dataclass(frozen=True)
class Growth:
    """A followed file that is longer than the offset given: its `size` now, and `data` from `offset` on.

    `data` stops short of `size` when the round trip's budget is spent.
    """

    path: str
    offset: int
    size: int
    data: bytes
