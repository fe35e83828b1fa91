"""Read why Slurm's jobs are pending, and compare a request with its partitions, nodes and reservations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.prospects import DOWN, MAINTENANCE, RESERVED, UNLIMITED, Machine, Setback, Survey, Wait
from gpuportal.schedulers.slurm import gpus, hostlists, inventory, limits
from gpuportal.schedulers.slurm.submit_file import NAME_PREFIX
from gpuportal.schedulers.values import Handle, Request

JOBS_COMMAND = (
    "SLURM_TIME_FORMAT=%s squeue -h -a --me -t pending "
    "-O 'JobID:|,Name:|,RestartCnt:|,StartTime:|,TimeLimit:|,Partition:|,QOS:|,Account:|,Reservation:|,Reason:'"
)
NODES_COMMAND = (
    "sinfo -h -a -N -O 'NodeList:|,Partition:|,StateLong:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|,Features:'"
)
# Without -a, partitions that are closed to this login are left out.
POLICY_COMMAND = (
    "date +Now=%s && scontrol -o show partition && { SLURM_TIME_FORMAT=%s scontrol -o show reservation || true; }"
)
IN_A_ROW = 3
_FARTHEST_SECONDS = 300 * 86400  # behind a job with no time limit, Slurm expects a start in a year

_NODE = re.compile(
    r"^([\w.-]+)\|([\w.-]+)\*?\|([^|\n]*)\|\d+/(\d{1,6})/\d+/(\d{1,6})\|(\d{1,9})\|(\d{1,9})\|([^|\n]*)\|([^|\n]*)\|(.*)$",
    re.MULTILINE | re.ASCII,
)
_OPEN = re.compile(r"(idle|mixed|allocated|completing|planned|reserved|maint)[+~#%!$-]?")


@dataclass(frozen=True)
class Pending:
    """As Slurm has the job, after the site's own changes."""

    restarts: int
    start: int | None
    minutes: int
    partitions: tuple[str, ...]
    qos: str
    account: str
    reservations: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class _Window:
    name: str
    begins: int
    ends: int
    nodes: set[str]
    is_maintenance: bool


def parse_jobs(text: str) -> dict[tuple[str, str], Pending]:
    """By token and id."""
    found = {}
    for line in text.splitlines():
        row = ["" if field.strip() == "(null)" else field.strip() for field in line.split("|", 9)]
        if len(row) == 10 and row[1].startswith(NAME_PREFIX):
            job_id, name, restarts, start, limit, partitions, qos, account, reservations, reason = row
            found[name.removeprefix(NAME_PREFIX), job_id] = Pending(
                restarts=_number(restarts) or 0,
                start=_number(start),
                minutes=inventory.minutes(limit) or UNLIMITED,
                partitions=tuple(partitions.split(",")),
                qos=qos,
                account=account,
                reservations=tuple(filter(None, reservations.split(","))),
                reason=printable(reason[:300]),
            )
    return found


class ClusterSurvey(Survey):
    """`ran` has, for jobs with restarts, how many came before the batch script's last run. `tables` are by command."""

    def __init__(
        self,
        requests: Mapping[Handle, Request],
        jobs: Mapping[Handle, Pending],
        ran: Mapping[Handle, int],
        tables: Mapping[str, str],
    ) -> None:
        self._requests, self._jobs = requests, jobs
        self._nodes = _NODE.findall(tables.get(NODES_COMMAND, ""))
        policy = tables.get(POLICY_COMMAND, "")
        records = [dict(re.findall(r"\b(\w+)=(\S*)", line)[::-1]) for line in policy.splitlines()]
        self._now = next((_number(record["Now"]) or 0 for record in records if "Now" in record), 0)
        self._partitions = {each["PartitionName"]: each for each in records if {"PartitionName", "MaxTime"} <= {*each}}
        self._windows = [window for record in records if (window := _window(record))]
        self.waits = {handle.token: self._wait(handle, ran.get(handle, -1), tables) for handle in jobs}

    def preempts(self, partition: str) -> bool:
        """With preemption by QOS, every partition shows the cluster's mode, so only a lower tier tells."""
        policy = self._partitions.get(partition, {})
        tiers = [_number(each.get("PriorityTier", "")) or 0 for each in (policy, *self._partitions.values())]
        return policy.get("PreemptMode", "OFF") not in ("OFF", "GANG") and tiers[0] < max(tiers)

    def machines(self, handle: Handle, request: Request) -> list[Machine]:
        job, submitted, site = self._jobs[handle], self._requests[handle], request.site
        if not self._nodes or not self._partitions:
            raise Unreachable("Slurm did not list its nodes.")
        chosen = job.partitions if request.partitions == submitted.partitions else request.partitions
        partitions = {name: self._partitions.get(name, {}) for name in chosen if self._admits(name, job, request)}
        reserved = job.reservations if site.reservation == submitted.site.reservation else ()
        excluded, machines = hostlists.expand(site.exclude), []
        for name, partition, state, idle, cpus, memory, taken, gres, used, features in self._nodes:
            if partition not in partitions or name in excluded or not satisfies(site.constraint, features):
                continue
            windows = [window for window in self._windows if name in window.nodes and window.ends > self._now]
            if reserved and self._windows and not any(window.name in reserved for window in windows):
                continue
            policy = partitions[partition]
            whole = {
                "gpus": gpus.count(gres, site.gpu_model),
                "cpus": min(int(cpus), _number(policy.get("MaxCPUsPerNode", "")) or UNLIMITED),
                # Slurm reports 1 MB for nodes whose memory it does not manage.
                "memory_mb": int(memory) if int(memory) > 1 else UNLIMITED,
                "disk_mb": UNLIMITED,
                "minutes": inventory.minutes(policy.get("MaxTime", "")) or UNLIMITED,
            }
            left = whole | {
                "gpus": max(0, whole["gpus"] - gpus.count(used, site.gpu_model)),
                "cpus": min(int(idle), whole["cpus"]),
                "memory_mb": whole["memory_mb"] - int(taken) * (int(memory) > 1),
            }
            whole["memory_mb"] = min(whole["memory_mb"], _number(policy.get("MaxMemPerNode", "")) or UNLIMITED)
            usual = job.minutes if partition in job.partitions else inventory.minutes(policy.get("DefaultTime", ""))
            asked = {size: getattr(request, size) for size in whole}
            asked["minutes"] = request.minutes or min(usual or UNLIMITED, whole["minutes"])
            if any(asked[size] > whole[size] for size in whole):
                continue
            closed, minutes = self._closed(state, windows, reserved, asked["minutes"])
            closed = closed if policy.get("State", "UP") in ("UP", "DRAIN") else DOWN
            left["minutes"] = min(minutes, whole["minutes"])
            fits = all(asked[size] <= left[size] for size in whole) and (not site.exclusive or idle == cpus)
            ids = [f"{name}/{index}" for index in range(min(whole["gpus"], 1024))]
            machines.append(
                Machine(name, whole, left, ids, ids[: left["gpus"]], fits and not closed, closed, partition)
            )
        return machines

    def _admits(self, partition: str, job: Pending, request: Request) -> bool:
        if (policy := self._partitions.get(partition)) is None:
            return partition in job.partitions  # a hidden one
        if request.nodes > (_number(policy.get("MaxNodes", "")) or UNLIMITED):
            return False
        if partition in job.partitions:  # Slurm says so itself if the job may not use it
            return True
        for name, own in (("Accounts", job.account), ("Qos", job.qos)):
            allowed, denied = (policy.get(f"{verb}{name}", "ALL").split(",") for verb in ("Allow", "Deny"))
            if own in denied or not {"ALL", own} & {*allowed}:
                return False
        return policy.get("State") == "UP" and "YES" not in (policy.get("RootOnly"), policy.get("ReqResv"))

    def _closed(self, state: str, windows: list[_Window], own: tuple[str, ...], minutes: int) -> tuple[str, int]:
        """Why the node takes no job of this length, and the minutes until it is next reserved."""
        if not _OPEN.fullmatch(state):
            return DOWN, 0
        is_inside = any(window.name in own and window.begins <= self._now for window in windows)
        others = [each for each in windows if each.name not in own and (each.is_maintenance or not is_inside)]
        first = min(others, key=lambda window: window.begins, default=None)
        left = max(0, (first.begins - self._now) // 60) if first else UNLIMITED
        if first and left < minutes:
            return MAINTENANCE if first.is_maintenance else RESERVED, left
        if not is_inside and (state.startswith("maint") or state.endswith("$")):
            return MAINTENANCE, 0
        # A site may keep its reservations private.
        is_shut_out = bool(self._windows) if own else state.startswith("reserved")
        return (RESERVED, 0) if is_shut_out and not is_inside else ("", left)

    def _wait(self, handle: Handle, ran: int, tables: Mapping[str, str]) -> Wait:
        job, command = self._jobs[handle], limits.command(self._jobs[handle].reason)
        # A partition's QOS comes before the job's.
        qos = [*(self._partitions.get(name, {}).get("QoS", "") for name in job.partitions), job.qos]
        names = qos if command == limits.QOS_COMMAND else [job.account]
        is_expected = job.start is not None and self._now < job.start < self._now + _FARTHEST_SECONDS
        # The delay after a requeue is no reason for the requeue.
        said = "" if job.reason in ("None", "BeginTime", "Cleaning", "Priority", "Resources") else job.reason
        return Wait(
            reason=job.reason,
            start=job.start if is_expected else None,
            setback=Setback(said) if job.restarts - (ran + 1) >= IN_A_ROW else None,
            limits=limits.parse(tables.get(command, ""), job.reason, names, self._requests[handle].nodes),
        )


def satisfies(constraint: str, features: str) -> bool:
    """Slurm reads & and | from left to right. Where features are counted, a node need not have any one of them."""
    if not constraint or "*" in constraint:
        return True
    present = set(features.split(","))
    outer: list[tuple[bool, str]] = []
    result, operator = True, "&"
    for token in re.findall(r"[^&|,()\[\]]+|.", constraint):
        if token in "&|,":
            operator = token
        elif token in "([":
            outer.append((result, operator))
            result, operator = True, "&"
        else:
            value = token in present
            if token in ")]" and outer:
                value, (result, operator) = result, outer.pop()
            result = result or value if operator == "|" else result and value
    return result


def _window(record: Mapping[str, str]) -> _Window | None:
    """Not a reservation of some cores, which leaves the rest of its nodes open."""
    begins, ends = _number(record.get("StartTime", "")), _number(record.get("EndTime", ""))
    if "ReservationName" not in record or "CoreIDs" in record or begins is None or ends is None:
        return None
    nodes = hostlists.expand(record.get("Nodes", ""))
    return _Window(record["ReservationName"], begins, ends, nodes, "MAINT" in record.get("Flags", "").split(","))


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else None
