"""How the runners of a start on several nodes find each other.

Each signs in at a folder that the batch script names anew for each of its runs. The first then listens, and leaves its
port and a fresh key there.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Callable

from . import node, room, wire
from .folder import remove_tree
from .group import Group, write_private
from .wire import Link

MEETING_SECONDS = 1800.0  # a node may first have to unpack its environment
DIALLING_SECONDS = 60.0
POLL_SECONDS = 0.1
INVITATION = "invitation"
COMPLAINT = "complaint"


class Unmet(Exception):
    """The nodes did not find each other. The text is for the user."""


@dataclass(frozen=True)
class Seat:
    index: int
    count: int
    folder: Path

    @classmethod
    def find(cls, here: Path) -> Seat | None:
        """None if this runner is the start's only one."""
        if not os.environ.get("GPUPORTAL_MEETING"):
            return None
        index, count = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
        return cls(index, count, here / os.environ["GPUPORTAL_MEETING"])


@dataclass(frozen=True)
class Guest:
    link: Link
    name: str
    gpus: list[str]


def host(seat: Seat) -> tuple[Group, list[Guest]]:
    """Wait for the other nodes, and return them in their order."""
    deadline, key, machine = time.monotonic() + MEETING_SECONDS, os.urandom(32).hex(), socket.gethostname()
    room.insist(lambda: seat.folder.mkdir(0o700, parents=True, exist_ok=True))
    cards = [_await(seat.folder, f"node-{index}", deadline, bool) for index in range(1, seat.count)]
    is_local = all(card["machine"] == machine for card in cards)
    links: dict[int, Link] = {}
    with wire.listen(wire.LOOPBACK if is_local else wire.EVERYWHERE) as server:
        invitation = {"host": wire.LOOPBACK if is_local else machine, "port": server.getsockname()[1], "key": key}
        room.insist(lambda: write_private(seat.folder / INVITATION, json.dumps(invitation).encode()))
        server.settimeout(1)
        while len(links) < len(cards):
            if time.monotonic() > deadline:
                raise Unmet(f"Only {len(links) + 1} of the job's {seat.count} nodes could reach {machine}.")
            complaint = _read(seat.folder, COMPLAINT)
            if complaint:
                raise Unmet(complaint)
            with contextlib.suppress(OSError):
                link = wire.accept(server, key)
                if link:
                    links[link.receive()] = link
    with contextlib.suppress(OSError):
        remove_tree(seat.folder)
    guests = [Guest(links[index], card["node"], card["gpus"]) for index, card in enumerate(cards, 1)]
    # The addresses that the nodes have just used are known to work, which those in /etc/hosts are not.
    addresses = [links[1].connection.getsockname()[0], *(guest.link.connection.getpeername()[0] for guest in guests)]
    worker, master, ranks = wire.free_ports(3)
    group = Group(0, addresses, [worker, *(card["port"] for card in cards)], master, ranks, key, seat.count)
    for index, guest in enumerate(guests, 1):
        guest.link.send(asdict(replace(group, node=index)))
    return group, guests


def visit(seat: Seat, is_over: Callable[[], bool]) -> tuple[Group, Link] | None:
    """None if the job has ended already, in which case the first node never comes."""
    deadline = time.monotonic() + MEETING_SECONDS
    card = {**node.describe(), "machine": socket.gethostname(), "port": wire.free_ports(1, seat.index)[0]}
    room.insist(lambda: seat.folder.mkdir(0o700, parents=True, exist_ok=True))
    room.insist(lambda: write_private(seat.folder / f"node-{seat.index}", json.dumps(card).encode()))
    invitation = _await(seat.folder, INVITATION, deadline, is_over)
    if invitation is None:
        return None
    try:
        link = _dial(invitation, card["node"])
    except Unmet as error:
        # The first node ends the job with this. Slurm would kill it if this node left at once.
        write_private(seat.folder / COMPLAINT, json.dumps(str(error)).encode())
        deadline = time.monotonic() + 2 * DIALLING_SECONDS
        while not is_over() and time.monotonic() < deadline:
            time.sleep(1)
        raise
    link.send(seat.index)
    link.wait_at_most(MEETING_SECONDS)
    return Group(**link.receive()), link


def _dial(invitation: dict[str, Any], name: str) -> Link:
    """Where a host's name does not resolve, Slurm tells from which address the step was launched."""
    deadline, host = time.monotonic() + DIALLING_SECONDS, invitation["host"]
    addresses = [host] if host == wire.LOOPBACK else [host, os.environ.get("SLURM_LAUNCH_NODE_IPADDR") or host]
    while True:
        for address in addresses:
            try:
                return wire.dial(address, invitation["port"], invitation["key"])
            except OSError as error:
                reason = error
        if time.monotonic() > deadline:
            raise Unmet(
                f"Node {name} cannot reach port {invitation['port']} of {host} ({reason}). A job on several nodes "
                "needs TCP between them: ask the cluster's staff, or run it on one node."
            )
        time.sleep(1)


def _await(folder: Path, name: str, deadline: float, give_up: Callable[[], bool]) -> Any:
    began = time.monotonic()
    while not give_up():
        found = _read(folder, name)
        if found:
            return found
        if time.monotonic() > deadline:
            raise Unmet(
                f"Not all of the job's nodes had begun after {MEETING_SECONDS / 60:.0f} minutes. See that each can "
                "read the job folder and set up the environment, then resume the job."
            )
        time.sleep(min(POLL_SECONDS + (time.monotonic() - began) / 20, 2))
    return None


def _read(folder: Path, name: str) -> Any:
    """The folder is listed, because NFS remembers for up to a minute that a name was not there."""
    with contextlib.suppress(OSError, ValueError):
        if name in (path.name for path in folder.iterdir()):
            return json.loads((folder / name).read_bytes())
    return None
