"""Read a login's partitions, accounts and reservations."""

import re

from gpuportal.schedulers import offers
from gpuportal.schedulers.offers import Offers, Partition
from gpuportal.schedulers.slurm import gpus

# Without -a, sinfo leaves out the partitions that are closed to this login. With -e, it merges no unlike nodes.
NODES_COMMAND = "sinfo -h -e -O 'Partition:|,Time:|,CPUs:|,Memory:|,Gres:|,Features:'"
ASSOCIATIONS_COMMAND = 'sacctmgr -nP show associations where user="$(id -un)" format=account,qos'
RESERVATIONS_COMMAND = "scontrol -o show reservation"

_NODES = re.compile(r"^(\w[\w.-]{0,63})(\*?)\|([^|\n]*)\|(\d{1,6})\+?\|(\d{1,9})\+?\|([^|\n]*)\|(.*)$", re.M | re.A)
_TIME = re.compile(r"(?:(?:(\d{1,4})-)?(\d\d?):)?(\d\d?):\d\d")


def parse(nodes: str, associations: str, reservations: str) -> Offers:
    by_name: dict[str, list[tuple[str, ...]]] = {}
    for name, *row in _NODES.findall(nodes):
        by_name.setdefault(name, []).append(tuple(row))
    partitions = tuple(_partition(name, rows) for name, rows in by_name.items())[: offers.MOST]
    pairs = [line.split("|") for line in associations.splitlines() if line.count("|") == 1]
    return Offers(
        partitions=partitions,
        gpu_models=offers.names(kind for partition in partitions for kind in partition.gpu_types),
        features=offers.names(name for rows in by_name.values() for row in rows for name in row[-1].split(",")),
        accounts=offers.names(account for account, _ in pairs),
        qos=offers.names(name for _, listed in pairs for name in listed.split(",")),
        reservations=offers.names(re.findall(r"^ReservationName=(\S+)", reservations, re.MULTILINE)),
    )


def _partition(name: str, rows: list[tuple[str, ...]]) -> Partition:
    stars, times, cpus, memories, gres, _ = zip(*rows, strict=True)
    kinds = {kind for each in gres for kind in gpus.types(each)}
    return Partition(
        name=name,
        is_default=any(stars),
        max_minutes=minutes(times[0]),
        max_gpus=max(map(gpus.count, gres)),
        max_cpus=max(map(int, cpus)),
        max_memory_mb=max(map(int, memories)),
        gpu_types=(*offers.names(kinds), *kinds & {""}),
    )


def minutes(text: str) -> int | None:
    """None for `infinite`."""
    if not (match := _TIME.fullmatch(text.strip())):
        return None
    days, hours, rest = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + rest
