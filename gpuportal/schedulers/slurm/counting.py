"""Take a census of Slurm's GPUs. The nodes tell how many are in use, and the jobs by whom and in what partition."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from gpuportal.schedulers import census
from gpuportal.schedulers.census import Census, Claim, Gpu, OwnJob, number
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.slurm import gpus, hostlists
from gpuportal.schedulers.slurm.submit_file import NAME_PREFIX
from gpuportal.schedulers.values import PoolQuery

NODES_COMMAND = "sinfo -h -a -N -O 'NodeList:|,Partition:|,StateLong:|,Gres:|,GresUsed:|,Available:'"
JOBS_COMMAND = census.condensed(
    "squeue -h -a -r -t pending,running,configuring,completing,suspended -O 'State:|,Partition:|,NodeList:|,NumTasks:|,"
    "tres-alloc:|,tres-per-job:|,tres-per-node:|,tres-per-task:|,Reason:|,Name:'",
    "|",
    # Other people's job names and reasons stay on the cluster.
    f"""
    ($5 $6 $7 $8) !~ /gpu|shard|mps/ {{ next }}
    {{
        stalled = $9 ~ /^(JobHeld|Dependency|BeginTime|JobArrayTaskLimit)|held/
        name = $1 != "PENDING" && index($10, "{NAME_PREFIX}") == 1 ? $10 : ""
        $0 = $1 FS $2 FS $3 FS $4 FS $5 FS $6 FS $7 FS $8 FS stalled FS name
    }}
    """,
)
PRIVACY_COMMAND = "scontrol show config | grep '^PrivateData'"

_SHARES = re.compile(r"(?:^|,)(shard|mps)(?::([^:,()]+|\(null\)))?:(\d{1,8})(?:\(([^)]*)\))?(?=,|$)", re.ASCII)


@dataclass
class _Node:
    """`unexplained` are its GPUs in use that no job has been found for yet."""

    gpus: list[Gpu]
    unexplained: list[Gpu]
    pools: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Job:
    """`wanted` is its number of GPUs by type, with "" for any type, over all its nodes."""

    nodes: list[str]
    wanted: dict[str, int]
    claim: Claim


def parse(nodes: str, jobs: str, privacy: str, pools: Sequence[PoolQuery], own: Collection[OwnJob]) -> Census:
    """From the output of the three commands."""
    machines, rows = _nodes(nodes, pools), list(gpus.rows(jobs, 11))
    names = {NAME_PREFIX + job.token: job for job in own}
    queue = [
        (number(times), {name for each in partitions.split(",") for name in _pools_of(each, pools)})
        for times, state, partitions, *_, stalled, _ in rows
        if state == "PENDING" and stalled == "0"
    ]
    running = [_job(row, pools, row[-1] in names) for row in rows if row[1] != "PENDING"]
    if is_private := "jobs" in privacy:
        listed = {row[-1] for row in rows}
        running += [_unlisted(job, pools) for name, job in names.items() if job.nodes and name not in listed]
    _explain(machines, running)
    every = (gpu for node in machines.values() for gpu in node.gpus)
    return census.add_up(every, None if is_private else queue, pools)


def _nodes(text: str, pools: Sequence[PoolQuery]) -> dict[str, _Node]:
    """A node has a line for each of its partitions."""
    nodes: dict[str, _Node] = {}
    for name, partition, state, gres, used, available in gpus.rows(text, 6):
        if name not in nodes:
            models = (itertools.repeat(printable(kind[:100]), count) for kind, count in gpus.by_type(gres).items())
            cards = [Gpu(model) for model in itertools.islice(itertools.chain(*models), census.MOST_ON_A_NODE)]
            nodes[name] = _Node(cards, _in_use(cards, gres, used))
        members = _pools_of(partition.removesuffix("*"), pools)
        nodes[name].pools = [pool.name for pool in pools if pool.name in (*nodes[name].pools, *members)]
        for gpu in nodes[name].gpus:
            gpu.pools.update(members)
            if gpus.is_usable(state) and available == "up":
                gpu.is_open = True
                gpu.open_to.update(members)
    return nodes


def _in_use(cards: list[Gpu], gres: str, used: str) -> list[Gpu]:
    """A GPU that has given out one shard is in use, since no job can have the whole of it."""
    idle, counts = list(cards), [*gpus.by_type(used).items(), *_shared(len(cards), gres, used)]
    counts.sort(key=lambda pair: not pair[0])
    return [gpu for kind, count in counts for gpu in _take(idle, kind, count) or _take(idle, "", count)]


def _shared(cards: int, gres: str, used: str) -> Iterator[tuple[str, int]]:
    """By type, the GPUs that are in use through shards or MPS."""
    for name, kind, count, detail in _SHARES.findall(used):
        kind = "" if kind == "(null)" else kind
        if "/" in detail and not detail.startswith("IDX"):  # for each GPU, as in 2/8,0/8
            yield kind, sum(number(each.partition("/")[0]) > 0 for each in detail.split(","))
        elif int(count) and re.match(r"IDX:\d", detail):
            yield kind, len(hostlists.expand(f"[{detail.removeprefix('IDX:')}]"))
        elif in_all := sum(int(each[2]) for each in _SHARES.findall(gres) if each[0] == name):
            yield kind, math.ceil(int(count) * cards / in_all)  # the fewest that could hold them


def _job(row: list[str], pools: Sequence[PoolQuery], is_portals: bool) -> _Job:
    times, _, partition, listed, tasks, allocated, per_job, per_node, per_task, *_ = row
    nodes = sorted(hostlists.expand(listed))
    # A job's allocation names GPUs only where accounting tracks them, and their types only where it tracks those.
    sources = [(allocated, 1), (per_job, 1), (per_node, len(nodes)), (per_task, number(tasks))]
    asked = [{kind: count * factor for kind, count in gpus.by_type(text).items()} for text, factor in sources]
    wanted = max(asked, key=lambda each: (sum(each.values()), any(each)))
    claim = Claim(next(iter(_pools_of(partition, pools)), None), is_portals)
    return _Job(nodes, {kind: count * number(times) for kind, count in wanted.items()}, claim)


def _unlisted(job: OwnJob, pools: Sequence[PoolQuery]) -> _Job:
    nodes = sorted(hostlists.expand(job.nodes))
    return _Job(
        nodes, {"": job.gpus_per_node * len(nodes)}, Claim(next(iter(_pools_of(job.partition, pools)), None), True)
    )


def _explain(nodes: dict[str, _Node], jobs: list[_Job]) -> None:
    """Give each GPU in use to a job on its node. Those with the least choice come first."""
    visitors: dict[str, list[_Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (len(job.nodes), "" in job.wanted, not job.claim.is_portals)):
        places = [nodes[name] for name in job.nodes if name in nodes]
        for name in job.nodes:
            visitors[name].append(job)
        for kind, count in sorted(job.wanted.items(), reverse=True):
            for gpu in itertools.islice(_in_turns(places, kind), count):
                gpu.claim = job.claim
    # What is left is held through shards, by a job that got a whole node, or by one that this login may not see.
    for name, node in nodes.items():
        likely = min(visitors[name], key=lambda job: (bool(job.wanted), job.claim.is_portals), default=None)
        pool = likely.claim.pool if likely and not likely.claim.is_portals else next(iter(node.pools), None)
        for gpu in node.unexplained:
            gpu.claim = Claim(pool)


def _in_turns(nodes: list[_Node], kind: str) -> Iterator[Gpu]:
    while nodes:
        fruitful = []
        for node in nodes:
            for gpu in _take(node.unexplained, kind, 1):
                fruitful.append(node)
                yield gpu
        nodes = fruitful


def _take(cards: list[Gpu], kind: str, count: int) -> list[Gpu]:
    """Remove and return some of this type."""
    found = [index for index, gpu in enumerate(cards) if kind.lower() in ("", gpu.model.lower())][:count]
    return [cards.pop(index) for index in reversed(found)]


def _pools_of(partition: str, pools: Sequence[PoolQuery]) -> list[str]:
    return [pool.name for pool in pools if pool.partition in ("", partition)]
