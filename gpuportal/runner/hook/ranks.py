"""Messages between the processes of one training on this node, as `torchrun` starts them.

They go over a socket of our own, so that nothing is added to the script's collectives.
"""

from __future__ import annotations

import hashlib
import json
import os
import socket
import struct
import time
from typing import Any, BinaryIO, cast

from .pythons import Python

MEETING_SECONDS = 120.0


class Ranks:
    """Every rank must make the same calls in the same order. With one rank they cost nothing."""

    def __init__(self, python: Python) -> None:
        sizes = (os.environ.get(name, "") for name in ("LOCAL_WORLD_SIZE", "WORLD_SIZE"))
        self.count = int(next(filter(str.isdecimal, sizes), "1")) if "LOCAL_RANK" in os.environ else 1
        self.rank = python.rank
        self.leads = self.rank == 0
        self._links: list[BinaryIO] = []
        if self.count > 1:
            # An abstract address, since a path in the job folder may be too long for a socket.
            group = f"{python.turns_folder} {os.environ.get('MASTER_PORT')}"
            address = f"\0gpuportal-{hashlib.sha256(os.fsencode(group)).hexdigest()}"
            self._links = self._host(address) if self.leads else [self._visit(address)]

    def share(self, value: Any) -> Any:
        """Return the first rank's value on all."""
        if not self.leads:
            return _receive(self._links[0])
        for link in self._links:
            _send(link, value)
        return value

    def gather(self, value: Any) -> list[Any]:
        """Return all ranks' values on the first, and its own on each other."""
        if self.leads:
            return [value, *map(_receive, self._links)]
        _send(self._links[0], value)
        return [value]

    def _host(self, address: str) -> list[BinaryIO]:
        links: list[BinaryIO] = []
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(address)
            server.listen()
            server.settimeout(MEETING_SECONDS)
            while len(links) < self.count - 1:
                try:
                    links.append(_link(server.accept()[0]))
                except socket.timeout:
                    raise OSError(f"only {len(links) + 1} of {self.count} ranks reached the training") from None
        return links

    def _visit(self, address: str) -> BinaryIO:
        deadline = time.monotonic() + MEETING_SECONDS
        while True:
            connection = socket.socket(socket.AF_UNIX)
            if not connection.connect_ex(address):
                return _link(connection)
            connection.close()
            if time.monotonic() > deadline:
                raise OSError("the first rank did not reach the training")
            time.sleep(0.02)


def _link(connection: socket.socket) -> BinaryIO:
    with connection:
        _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():
            raise OSError("another user's process answered in place of a rank")
        connection.settimeout(None)
        return cast(BinaryIO, connection.makefile("rwb"))


def _send(link: BinaryIO, value: Any) -> None:
    link.write(json.dumps(value).encode() + b"\n")
    link.flush()


def _receive(link: BinaryIO) -> Any:
    line = link.readline()
    if not line:
        raise ConnectionError("another rank has ended")
    return json.loads(line)
