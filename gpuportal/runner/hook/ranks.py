"""Messages between the processes of one training on this node, as `torchrun` starts them.

They go over a socket of our own, so that nothing is added to the script's collectives.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import socket
import struct
import time
from typing import Any

from .pythons import Python

MEETING_SECONDS = 120.0
PATIENCE_SECONDS = 1800.0  # as long as PyTorch's own collectives wait


class Ranks:
    """Every rank must make the same calls in the same order. With one rank they cost nothing."""

    def __init__(self, python: Python) -> None:
        sizes = (os.environ.get(name, "") for name in ("LOCAL_WORLD_SIZE", "WORLD_SIZE"))
        self.count = int(next(filter(str.isdecimal, sizes), "1")) if "LOCAL_RANK" in os.environ else 1
        self.rank = python.rank
        self.leads = self.rank == 0
        self._links: list[_Link] = []
        if self.count > 1:
            # An abstract address, since a path in the job folder may be too long for a socket.
            group = f"{python.turns_folder} {os.environ.get('MASTER_PORT')}"
            address = f"\0gpuportal-{hashlib.sha256(os.fsencode(group)).hexdigest()}"
            self._links = self._host(address) if self.leads else [self._visit(address)]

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

    def _host(self, address: str) -> list[_Link]:
        links: list[_Link] = []
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(address)
            server.listen()
            server.settimeout(MEETING_SECONDS)
            while len(links) < self.count - 1:
                try:
                    links.append(_Link(server.accept()[0]))
                except socket.timeout:
                    raise OSError(f"only {len(links) + 1} of {self.count} ranks reached the training") from None
        return links

    def _visit(self, address: str) -> _Link:
        deadline = time.monotonic() + MEETING_SECONDS
        while True:
            connection = socket.socket(socket.AF_UNIX)
            if not connection.connect_ex(address):
                return _Link(connection)
            connection.close()
            if time.monotonic() > deadline:
                raise OSError("the first rank did not reach the training")
            time.sleep(0.02)


class _Link:
    def __init__(self, connection: socket.socket) -> None:
        _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():
            raise OSError("another user's process answered in place of a rank")
        self._connection = connection
        self._lines = connection.makefile("rb")
        self.wait_at_most(PATIENCE_SECONDS)

    def wait_at_most(self, seconds: float) -> None:
        self._connection.settimeout(seconds)

    def send(self, value: Any) -> None:
        self._connection.sendall(json.dumps(value).encode() + b"\n", socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        try:
            line = self._lines.readline()
        except OSError:
            line = b""
        if not line:
            self.close()
            raise ConnectionError("another rank has ended, or does not answer")
        return json.loads(line)

    def close(self) -> None:
        """Also for the forks that hold a copy, such as a DataLoader's workers."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
