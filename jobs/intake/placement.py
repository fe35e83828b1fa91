"""Whether a request fits the pools chosen for it, and the scheduler options that follow."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from clusters.models import Cluster, JobLength, Pool
from gpuportal.practice.layout import SLURM_NODES
from gpuportal.schedulers.values import Flags
from jobs import units

INTERVAL_SHARE = 0.9  # of a pool's limit. The rest is for starting, saving and uploading


@dataclass(frozen=True)
class Resources:
    gpus: int
    cpus: int
    memory_mb: int
    disk_mb: int
    minutes: int | None
    nodes: int = 1


@dataclass(frozen=True)
class Placement:
    flags: Flags
    partitions: tuple[str, ...]
    job_length: str
    warnings: list[str]


def place(pools: Sequence[Pool], resources: Resources, job_length: str) -> Placement:
    """A job must fit one of its pools. That it cannot land in another is only a warning."""
    _check_nodes(pools[0].cluster, resources.nodes)
    _check_exclusions(pools)
    if job_length and not any(length.name == job_length for pool in pools for length in pool.lengths.all()):
        raise ValidationError({"job_length": _no_such_length(pools, job_length)})
    lengths = {pool: _choose_length(pool, resources, job_length) for pool in pools}
    misfits = {pool: _misfits(pool, lengths[pool], resources) for pool in pools}
    if all(misfits.values()):
        errors: dict[str, list[str]] = {}
        for field, text in itertools.chain.from_iterable(misfits.values()):
            errors.setdefault(field, []).append(text)
        raise ValidationError(errors)
    warnings = [f"{text} It will not run there." for found in misfits.values() for _, text in found]
    # Slurm may refuse the whole job over one partition that cannot take it.
    partitions = tuple(dict.fromkeys(pool.partition for pool in pools if pool.partition and not misfits[pool]))
    return Placement(_merge_flags(lengths), partitions, job_length, warnings)


def fit_interval(pools: Sequence[Pool], minutes: float | None) -> tuple[float | None, list[str]]:
    """The minutes between checkpoints that all of the pools allow, and a warning if that overrides the user's."""
    limits = {pool.checkpoint_minutes: pool for pool in pools if pool.checkpoint_minutes}
    if not limits:
        return minutes, []
    limit = min(limits)
    longest = round(limit * INTERVAL_SHARE, 1)
    if minutes is None or minutes <= longest:
        return minutes or longest, []
    need = f"A job in {limits[limit].name} must store a checkpoint within {units.duration(limit * 60)}"
    return longest, [f"{need}, so this one saves every {longest:g} minutes."]


def _check_nodes(cluster: Cluster, nodes: int) -> None:
    if nodes > 1 and cluster.scheduler != Cluster.Scheduler.SLURM:
        reason = f"{cluster} runs HTCondor, where a job gets one node."
        raise ValidationError({"nodes": f"{reason} Ask for 1 node with several GPUs, or choose a Slurm cluster."})
    if cluster.practice and nodes > len(SLURM_NODES):
        raise ValidationError({"nodes": f"{cluster} has {len(SLURM_NODES)} nodes, and this asks for {nodes:,}."})


def _check_exclusions(pools: Sequence[Pool]) -> None:
    for one, other in itertools.combinations(pools, 2):
        if other in one.excludes.all():
            raise ValidationError({"pools": f"The pools {one.name} and {other.name} conflict. Choose one of them."})


def _no_such_length(pools: Sequence[Pool], name: str) -> str:
    if offered := dict.fromkeys(length.name for pool in pools for length in pool.lengths.all()):
        return f"There is no job length “{name}”. Choose {', '.join(offered)}."
    owners = Pool.objects.filter(cluster=pools[0].cluster_id, enabled=True, lengths__name=name)
    if owner := owners.first():
        return f"The job length “{name}” belongs to {owner.title}, which is not chosen. Choose it, or no job length."
    return f"The chosen pools have no job lengths, so “{name}” does not apply."


def _choose_length(pool: Pool, resources: Resources, name: str) -> JobLength | None:
    lengths = list(pool.lengths.all())
    if not lengths:
        return None
    if named := next((length for length in lengths if length.name == name), None):
        return named
    if resources.minutes is None:
        return next((length for length in lengths if length.default), lengths[0])
    return next((length for length in lengths if length.max_minutes >= resources.minutes), lengths[-1])


def _misfits(pool: Pool, length: JobLength | None, asked: Resources) -> list[tuple[str, str]]:
    where = f"in {pool.name}"
    limits = [
        ("gpus", pool.max_gpus, where),
        ("cpus", pool.max_cpus, where),
        ("memory_mb", pool.max_memory_mb, where),
        ("disk_mb", pool.max_disk_mb, where),
        ("minutes", pool.max_minutes, where),
    ]
    if length:
        where = f"of the length “{length.name}” {where}"
        limits += [("gpus", length.max_gpus, where), ("minutes", length.max_minutes, where)]
    found: dict[str, str] = {}
    for field, most, where in limits:
        value = getattr(asked, field)
        if most is not None and value is not None and value > most:
            found.setdefault(field, f"A job {where} gets at most {_amount(field, most)}, and this asks for {value:,}.")
    return list(found.items())


def _amount(field: str, count: int) -> str:
    plural = "" if count == 1 else "s"
    return {
        "gpus": f"{count} GPU{plural}",
        "cpus": f"{count} CPU{plural}",
        "memory_mb": f"{count:,} MB of memory",
        "disk_mb": f"{count:,} MB of disk",
        "minutes": f"{count:,} minute{plural} of time ({units.duration(count * 60)})",
    }[field]


def _merge_flags(lengths: dict[Pool, JobLength | None]) -> Flags:
    flags: dict[str, bool | int | str] = {}
    setters: dict[str, tuple[Pool, object]] = {}
    for pool, length in lengths.items():
        # Sorted, since PostgreSQL keeps no order.
        own = {
            **dict(sorted(pool.flags.items())),
            **({pool.length_flag: length.name} if length and pool.length_flag else {}),
        }
        for name, value in own.items():
            # HTCondor's names ignore case.
            first, first_value = setters.setdefault(name.lower(), (pool, value))
            if first_value != value:
                raise ValidationError(
                    {"pools": f"The pools {first.name} and {pool.name} conflict over {name}. Choose one of them."}
                )
            if first == pool:
                flags[name] = value
    return flags
