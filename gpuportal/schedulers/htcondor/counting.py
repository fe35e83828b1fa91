"""Take a census of HTCondor's GPUs. Several slots can advertise one GPU, so they are told apart by their ids."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from gpuportal.schedulers import census
from gpuportal.schedulers.census import Census, Claim, Gpu, OwnJob, number
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.htcondor.submit_file import literal
from gpuportal.schedulers.values import PoolQuery

_COLUMNS = {
    "name": "Name",
    "machine": "Machine",
    "state": "State",
    "partitionable": "PartitionableSlot =?= true",
    "dynamic": "DynamicSlot =?= true",
    "backfill": "BackfillSlot =?= true",
    "draining": "Draining =?= true",
    "gone": "Absent =?= true || Offline =?= true",
    "total": "TotalSlotGPUs",
    "left": "GPUs",
    "assigned": "AssignedGPUs",
    "offline": "OfflineGPUs",
    "available": 'join(",", evalInEachContext(Id, AvailableGPUs))',
    "models": 'join("|", evalInEachContext(DeviceName, AvailableGPUs))',
    "model": "GPUs_DeviceName ?: CUDADeviceName",
    "job": "GlobalJobId",
}
# The collector leaves absent machines out of any query that does not mention them.
_SLOTS = "(TotalSlotGPUs > 0 || GPUs > 0) && (Absent =?= true || Absent =!= true)"
_JOBS = f"RequestGPUs > 0 && (JobStatus == 1 || {TOKEN_ATTRIBUTE} =!= undefined)"


def slots_command(pools: Sequence[PoolQuery]) -> str:
    """One line for each slot, with a column for each pool's constraint."""
    matches = [f"({' '.join(pool.constraint.split()) or 'true'}) =?= true" for pool in pools]
    return shlex.join(["condor_status", "-constraint", _SLOTS, "-autoformat:t", *_COLUMNS.values(), *matches])


def jobs_command(pools: Sequence[PoolQuery]) -> str:
    """This access point's idle jobs, with a column for each pool's flags, and the jobs that carry a token."""
    named = [f'ifThenElse(JobStatus == 1, "-", {name})' for name in (TOKEN_ATTRIBUTE, "GlobalJobId")]
    columns = ["JobStatus", *named, *map(_asks_for, pools)]
    return census.condensed(
        shlex.join(["condor_q", "-allusers", "-constraint", _JOBS, "-autoformat:t", *columns]), "\\t"
    )


def _asks_for(pool: PoolQuery) -> str:
    """A job has one of the pool's flags and contradicts none. Sites take several spellings, and users write one."""
    flags = {name.removeprefix("+"): literal(value) for name, value in pool.flags.items()}
    has = " || ".join(f"{name} =?= {value}" for name, value in flags.items()) or "true"
    return " && ".join([f"({has})", *(f"(({name} ?: {value}) =?= {value})" for name, value in flags.items())])


@dataclass
class _Slot:
    """`ids` are all the GPUs that it names. On a partitionable slot, `available` are those not given out."""

    name: str
    machine: str
    is_partitionable: bool
    is_dynamic: bool
    is_backfill: bool
    is_gone: bool
    is_open: bool
    is_claimed: bool
    total: int
    left: int
    ids: list[str]
    available: dict[str, str]
    offline: list[str]
    model: str
    job: str
    pools: list[str]

    @property
    def startd(self) -> str:
        return self.name.partition("@")[2] or self.name

    @property
    def parent(self) -> str:
        return re.sub(r"_\d+(?=@|$)", "", self.name, count=1) if self.is_dynamic else self.name

    def key(self, gpu_id: str) -> tuple[str, str]:
        """A UUID is the same for all glide-ins on a machine, while each may have a CUDA0 of its own."""
        return self.machine if gpu_id.startswith(("GPU-", "MIG-")) else self.startd, gpu_id


def parse(slots: str, jobs: str | None, pools: Sequence[PoolQuery], own: Collection[OwnJob]) -> Census:
    """From the output of the two commands."""
    tokens = {job.token for job in own}
    rows = [line.split("\t") for line in (jobs or "").splitlines()]
    rows = [row for row in rows if len(row) == 4 + len(pools)]
    portals = {job for _, _, token, job, *_ in rows if token in tokens}
    queue = [(number(row[0]), set(_matched(pools, row[4:]))) for row in rows if row[1] == "1"]
    return census.add_up(_gpus(list(_slots(slots, pools)), portals), None if jobs is None else queue, pools)


def _slots(text: str, pools: Sequence[PoolQuery]) -> Iterator[_Slot]:
    for line in filter(str.strip, text.splitlines()):
        cells = ["" if cell in ("undefined", "error") else cell for cell in map(str.strip, line.split("\t"))]
        if len(cells) != len(_COLUMNS) + len(pools):
            raise Unreachable(f"condor_status printed a line that is not a slot: {printable(line)}")
        ad = dict(zip(_COLUMNS, cells, strict=False))
        is_partitionable, is_gone = ad["partitionable"] == "true", ad["gone"] == "true"
        available, models = _ids(ad["available"]), ad["models"].split("|")
        if len(models) != len(available):  # some have no name
            models = [""] * len(available)
        left = min(number(ad["left"]), census.MOST_ON_A_NODE)
        yield _Slot(
            name=ad["name"],
            machine=ad["machine"],
            is_partitionable=is_partitionable,
            is_dynamic=ad["dynamic"] == "true",
            is_backfill=ad["backfill"] == "true",
            is_gone=is_gone,
            is_open=not is_gone and ad["draining"] != "true" and ad["state"] not in ("Owner", "Drained"),
            is_claimed=not (is_gone or is_partitionable) and ad["state"] in ("Matched", "Claimed", "Preempting"),
            total=max(left, min(number(ad["total"]), census.MOST_ON_A_NODE)) if is_partitionable else left,
            left=left,
            ids=list(dict.fromkeys([*_ids(ad["assigned"]), *available])),
            available=dict(zip(available, models, strict=True)),
            offline=_ids(ad["offline"]),
            model=ad["model"],
            job=ad["job"],
            pools=_matched(pools, cells[len(_COLUMNS) :]),
        )


def _gpus(slots: list[_Slot], portals: set[str]) -> list[Gpu]:
    families: dict[str, list[_Slot]] = defaultdict(list)
    # A job on a backfill slot is about to be evicted from a GPU that a primary slot has claimed too.
    for slot in sorted(slots, key=lambda slot: (slot.is_backfill, slot.is_dynamic)):
        families[slot.parent].append(slot)
    offline = {slot.key(gpu_id) for slot in slots for gpu_id in slot.offline}
    gpus: dict[tuple[str, str], Gpu] = defaultdict(Gpu)
    on_startd: dict[str, dict[str, None]] = defaultdict(dict)
    unexplained: list[tuple[_Slot, list[Gpu], int]] = []
    for family in families.values():
        head = family[0]
        ids = _name_gpus(family, list(on_startd[head.startd]))
        on_startd[head.startd].update(dict.fromkeys(ids))
        for gpu_id in ids:
            gpu = gpus[head.key(gpu_id)]
            gpu.model = gpu.model or printable(head.model[:100])
            gpu.pools.update(head.pools)
            if head.is_open and head.key(gpu_id) not in offline:
                gpu.is_open = True
                gpu.open_to.update(head.pools)
        for slot in family:
            pool = next(iter(slot.pools or head.pools), None)
            for gpu_id in slot.ids:
                gpu = gpus[head.key(gpu_id)]
                gpu.model = printable(slot.available.get(gpu_id, "")[:100]) or gpu.model
                if slot.is_claimed and gpu.claim is None:
                    gpu.claim = Claim(pool, slot.job in portals)
                    gpu.pools.update(slot.pools)
        if head.is_partitionable and not (head.is_backfill or head.is_gone):
            absent = [each for each in ids if each not in head.available and head.key(each) not in offline]
            spare = 0 if head.available else head.left
            unexplained.append((head, [gpus[head.key(each)] for each in absent], spare))
    # A slot can have given GPUs out before its dynamic slot's ad is there, and some sites keep those ads back.
    for head, taken, spare in unexplained:
        for gpu in [gpu for gpu in taken if gpu.claim is None][spare:]:
            gpu.claim = Claim(next(iter(head.pools), None))
    return list(gpus.values())


def _name_gpus(family: list[_Slot], known: list[str]) -> list[str]:
    """Those of a slot and its dynamic slots. `known` are the GPUs of its startd's earlier slots."""
    head = family[0]
    ids = list(dict.fromkeys(gpu_id for slot in family for gpu_id in slot.ids))
    if head.is_backfill and known and (head.total >= len(known) or not ids):
        # It may name only those that it could give out just now.
        ids = list(dict.fromkeys([*ids, *known]))[: max(head.total, len(ids))]
    elif not ids:  # GPUs that are configured as a mere number
        count = sum(slot.total for slot in family) if head.is_dynamic else head.total
        ids = [f"{head.parent}/{index}" for index in range(count)]
    unnamed = iter(ids)
    for slot in family:
        if not (slot.ids or slot.is_partitionable):
            slot.ids = [gpu_id for _, gpu_id in zip(range(slot.total), unnamed, strict=False)]
    return ids


def _ids(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)[: census.MOST_ON_A_NODE]


def _matched(pools: Sequence[PoolQuery], cells: Sequence[str]) -> list[str]:
    return [pool.name for pool, cell in zip(pools, cells, strict=True) if cell.strip() == "true"]
