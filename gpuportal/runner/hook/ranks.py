"""Messages between the processes of one training, as `torchrun` starts them on one node or on several.

They go over a socket of our own, so that nothing is added to the script's collectives.
"""

from __future__ import annotations

import hashlib
import os
import socket
import struct
import sys
import time
from typing import Any

from .. import wire
from ..group import Group
from ..wire import Link
from .pythons import Python

MEETING_SECONDS = 120.0
PATIENCE_SECONDS = 1800.0  # as long as PyTorch's own collectives wait
COOPERATING = ("horovod", "mpi4py", "jax", "deepspeed", "ray")
MANY_RANKS = (
    "With more than two ranks, the first step after a resume can add up the gradients in another order, which changes "
    "their last bits."
)


class Ranks:
    """Every rank must make the same calls in the same order. With one rank they cost nothing."""

    def __init__(self, python: Python, group: Group | None) -> None:
        # The first node may have started a torchrun for itself alone.
        self._group = group if group and group.nodes > 1 and _number("GROUP_WORLD_SIZE") != 1 else None
        self.node = self._group.node if self._group else 0
        self.spans_nodes = self._group is not None
        if self._group:
            self.count = _number("WORLD_SIZE") or self._group.nodes
            self.rank = _number("RANK") or self.node * (self.count // self._group.nodes) + _number("LOCAL_RANK")
        else:
            self.count = (
                (_number("LOCAL_WORLD_SIZE") or _number("WORLD_SIZE") or 1) if "LOCAL_RANK" in os.environ else 1
            )
            self.rank = python.rank
        self.leads = self.rank == 0
        self._links: list[Link] = []
        if self.count > 1:
            # An abstract address, since a path in the job folder may be too long for a socket.
            name = f"{python.turns_folder} {os.environ.get('MASTER_PORT')}"
            self._address = f"\0gpuportal-{hashlib.sha256(os.fsencode(name)).hexdigest()}"
            self._links = self._host() if self.leads else [self._visit()]
        for link in self._links:
            link.wait_at_most(PATIENCE_SECONDS)

    def meet(self, place: str, resuming: bool) -> None:
        """Raise, and part for good, unless all ranks come to the same place. One may train by itself for a while."""
        try:
            for link in self._links:
                link.wait_at_most(PATIENCE_SECONDS if resuming else MEETING_SECONDS)
            places = self.gather(place)
            if not self.share(len(set(places)) == 1):
                raise ConnectionError("the ranks are in different loops")
            for link in self._links:
                link.wait_at_most(PATIENCE_SECONDS)
        except OSError:
            for link in self._links:
                link.close()
            raise

    def share(self, value: Any) -> Any:
        """Return the first rank's value on all."""
        if not self.leads:
            return self._links[0].receive()
        for link in self._links:
            link.send(value)
        return value

    def gather(self, value: Any) -> list[Any]:
        """Return all ranks' values on the first, and its own on each other."""
        if self.leads:
            return [value, *(link.receive() for link in self._links)]
        self._links[0].send(value)
        return [value]

    def _host(self) -> list[Link]:
        links: list[Link] = []
        group, deadline = self._group, time.monotonic() + MEETING_SECONDS
        with self._listen() as server:
            while len(links) < self.count - 1:
                server.settimeout(max(0.01, deadline - time.monotonic()))
                try:
                    link = wire.accept(server, group.key) if group else _of_this_user(server.accept()[0])
                except socket.timeout:
                    raise OSError(f"only {len(links) + 1} of {self.count} ranks reached the training") from None
                if link:
                    links.append(link)
                    deadline = time.monotonic() + MEETING_SECONDS
        return links

    def _listen(self) -> socket.socket:
        group = self._group
        if group:
            return wire.listen(wire.LOOPBACK if group.is_on_one_machine else wire.EVERYWHERE, group.ranks_port)
        server = socket.socket(socket.AF_UNIX)
        server.bind(self._address)
        server.listen()
        return server

    def _visit(self) -> Link:
        group, deadline = self._group, time.monotonic() + MEETING_SECONDS
        while time.monotonic() < deadline:
            if group:
                try:
                    return wire.dial(group.addresses[0], group.ranks_port, group.key)
                except OSError:
                    time.sleep(0.1)
                    continue
            connection = socket.socket(socket.AF_UNIX)
            if not connection.connect_ex(self._address):
                return _of_this_user(connection)
            connection.close()
            time.sleep(0.02)
        raise OSError("the first rank did not reach the training")


def has_process_group() -> bool:
    torch = sys.modules.get("torch.distributed")
    return bool(torch and torch.is_available() and torch.is_initialized())


def has_tensorflow_workers() -> bool:
    context = sys.modules.get("tensorflow.python.eager.context")
    return bool(context and getattr(context.context(), "_collective_ops_server_def", None) is not None)


def may_cooperate() -> bool:
    """Whether this process shows any sign of training together with others."""
    return has_process_group() or has_tensorflow_workers() or any(name in sys.modules for name in COOPERATING)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _of_this_user(connection: socket.socket) -> Link:
    _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        raise OSError("another user's process answered in place of a rank")
    return Link(connection)
