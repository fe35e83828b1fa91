"""Read the limit of a QOS or an association that one job's request exceeds."""

import re

from gpuportal.schedulers.slurm import gpus, inventory

# Both print a name, then the limits on time, for a job, for a node, and for a user or an account.
QOS_COMMAND = "sacctmgr -nP show qos format=name,maxwall,maxtres,maxtrespernode,maxtresperuser"
ACCOUNTS_COMMAND = (
    'sacctmgr -nP show associations where user="$(id -un)" format=account,maxwall,maxtres,maxtrespernode,grptres'
)

_REASON = re.compile(r"(?i)(QOS|Assoc)Max(WallDuration|GRES|Cpu|Mem|Memory|Node)Per(Job|Node|User)")
_SIZES = {"wal": "minutes", "gre": "gpus", "cpu": "cpus", "mem": "memory_mb", "nod": "nodes"}
_COLUMNS = {"job": 2, "node": 3, "user": 4}


def command(reason: str) -> str:
    """The one that tells this reason's limit, if any."""
    if not (found := _REASON.match(reason)):
        return ""
    return QOS_COMMAND if found[1].lower() == "qos" else ACCOUNTS_COMMAND


def parse(text: str, reason: str, names: list[str], nodes: int) -> dict[str, int]:
    """By the field of a request, for each of its nodes. The first of `names` that sets the limit decides."""
    if not (found := _REASON.match(reason)):
        return {}
    size, scope = _SIZES[found[2][:3].lower()], found[3].lower()
    rows = [row for line in text.splitlines() if len(row := line.split("|")) == 5]
    for name in names:
        own = [row for row in rows if row[0].lower() == name.lower()]
        if size == "minutes":
            amounts = [inventory.minutes(row[1]) or 0 for row in own]
        else:
            shares = 1 if scope == "node" or size == "nodes" else nodes
            amounts = [_amount(size, row[_COLUMNS[scope]]) // shares for row in own]
        if any(amounts):
            return {size: min(filter(None, amounts))}
    return {}


def _amount(size: str, tres: str) -> int:
    if size == "gpus":
        return gpus.count(tres)
    name = {"cpus": "cpu", "memory_mb": "mem", "nodes": "node"}[size]
    found = re.search(rf"(?:^|,){name}=(\d{{1,12}}(?:\.\d+)?)([MGTP]?)(?:,|$)", tres, re.ASCII)
    return int(float(found[1]) * 1024 ** "MGTP".index(found[2])) if found else 0
