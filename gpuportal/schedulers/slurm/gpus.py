"""Count the GPUs of Slurm's nodes and running jobs, by partition."""

import re
from collections.abc import Iterator, Sequence

from gpuportal.schedulers.census import number
from gpuportal.schedulers.values import PoolQuery, PoolUsage

NODES_COMMAND = "sinfo -h -a -N -O 'NodeList:|,Partition:|,StateLong:|,Gres:|,GresUsed:'"
JOBS_COMMAND = (
    "squeue -h -a -t running,configuring -O 'Partition:|,NumNodes:|,tres-alloc:|,tres-per-job:|,tres-per-node:'"
)

# The signs allowed are for power saving and for jobs that are ending or planned. "*" is a node that does not respond.
_USABLE = re.compile(r"(idle|mixed|allocated|completing|planned)[+~#-]?")
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::(?P<type>[^:=]+?))??(?:[:=](?P<count>\d{1,6}))?", re.ASCII)


def count(gres: str, kind: str = "") -> int:
    """The GPUs in a list such as `gpu:a100:3(IDX:0,2-3),shard:8` or `cpu=4,gres/gpu=2,gres/gpu:a100=2`."""
    found = [match for match in _entries(gres) if kind.lower() in ("", (match["type"] or "").lower())]
    # With "=", the count without a type is the sum of those with one.
    totals = [match for match in found if "=" in match[0] and not match["type"]]
    return sum(int(match["count"] or 1) for match in totals or found)


def types(gres: str) -> set[str]:
    """With "" for GPUs that have none."""
    return {match["type"] or "" for match in _entries(gres) if match["count"] != "0"}


def by_type(gres: str) -> dict[str, int]:
    """With "" for the GPUs that have none, or whose type the list does not tell."""
    typed = {kind: count(gres, kind) for kind in sorted(types(gres)) if kind}
    return {kind: each for kind, each in {**typed, "": count(gres) - sum(typed.values())}.items() if each > 0}


def is_usable(state: str) -> bool:
    return _USABLE.fullmatch(state) is not None


def _entries(gres: str) -> list[re.Match[str]]:
    items = re.sub(r"\([^)]*\)", "", gres.replace(":(null)", "").replace(":no_consume", "")).split(",")
    return [match for item in items if (match := _GPUS.fullmatch(item.strip()))]


def usage(nodes: str, jobs: str, pools: Sequence[PoolQuery]) -> list[PoolUsage]:
    """From the output of NODES_COMMAND and JOBS_COMMAND. Partitions share nodes, so use is counted from the jobs."""
    in_use = [0] * len(pools)
    for partition, node_count, allocated, per_job, per_node in rows(jobs, 5):
        index = next((index for index, pool in enumerate(pools) if pool.partition in ("", partition)), None)
        if index is not None:
            # A job's allocation names GPUs only where accounting tracks them.
            times = number(node_count) or 1
            in_use[index] += count(allocated) or count(per_job) or count(per_node) * times
    usages = []
    for pool, used in zip(pools, in_use, strict=True):
        members = {
            node: (count(gres), max(0, count(gres) - count(taken)) if is_usable(state) else 0)
            for node, partition, state, gres, taken in rows(nodes, 5)
            if pool.partition in ("", partition.removesuffix("*"))
        }
        gpus, free = (sum(counts[column] for counts in members.values()) for column in (0, 1))
        usages.append(PoolUsage(pool.name, gpus, used, free))
    return usages


def rows(text: str, width: int) -> Iterator[list[str]]:
    """The lines that have `width` cells between bars."""
    split = ([cell.strip() for cell in line.split("|")] for line in text.splitlines())
    return (row for row in split if len(row) == width)
