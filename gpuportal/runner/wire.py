"""Lines of JSON between the processes of one start, once each has shown the other that it knows the start's key."""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import socket
import threading
from typing import Any

LOOPBACK, EVERYWHERE = "127.0.0.1", ""
GREETING_SECONDS = 5.0
# Below the range from which Linux takes the ports of outgoing connections, so that one stays free until it is used.
FIRST_PORT, LAST_PORT = 10000, 19999
_PROOF_BYTES = 32


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._lines = connection.makefile("rb")
        self._sending = threading.Lock()

    def wait_at_most(self, seconds: float) -> None:
        self.connection.settimeout(seconds)

    def send(self, value: Any) -> None:
        with self._sending:
            self.connection.sendall(json.dumps(value).encode() + b"\n", socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        try:
            line = self._lines.readline()
        except OSError:
            line = b""
        if not line.endswith(b"\n"):
            self.close()
            raise ConnectionError("another rank has ended, or does not answer")
        return json.loads(line)

    def close(self) -> None:
        """Also for the forks that hold a copy, such as a DataLoader's workers."""
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


def listen(interface: str, port: int = 0) -> socket.socket:
    server = socket.socket()
    try:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((interface, port))
        server.listen(socket.SOMAXCONN)
    except OSError:
        server.close()
        raise
    return server


def accept(server: socket.socket, key: str) -> Link | None:
    """None for a caller that does not know the key. Nothing else that it sends is read."""
    connection = server.accept()[0]
    try:
        return _greet(connection, key, b"host", b"guest")
    except OSError:
        connection.close()
        return None


def dial(address: str, port: int, key: str) -> Link:
    connection = socket.socket()
    try:
        connection.settimeout(GREETING_SECONDS)
        connection.connect((address, port))
        return _greet(connection, key, b"guest", b"host")
    except OSError:
        connection.close()
        raise


def free_ports(count: int, lane: int = 0) -> list[int]:
    """Callers in different lanes get different ports, though they may be on one machine."""
    candidates = range(FIRST_PORT + lane % 16, LAST_PORT, 16)
    first, found = int.from_bytes(os.urandom(2), "big"), []
    for index in range(len(candidates)):
        port = candidates[(first + index) % len(candidates)]
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind((EVERYWHERE, port))  # and never listens
            found.append(port)
        if len(found) == count:
            return found
    raise OSError(f"too few ports from {FIRST_PORT} to {LAST_PORT} are free")


def _greet(connection: socket.socket, key: str, role: bytes, other: bytes) -> Link:
    def exchange(data: bytes) -> bytes:
        connection.sendall(data, socket.MSG_NOSIGNAL)
        answer = b""
        while len(answer) < _PROOF_BYTES:
            part = connection.recv(_PROOF_BYTES - len(answer))
            if not part:
                raise ConnectionError("the other side hung up")
            answer += part
        return answer

    connection.settimeout(GREETING_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    ours = os.urandom(_PROOF_BYTES)
    theirs = exchange(ours)
    proof = exchange(hmac.digest(key.encode(), role + theirs + ours, "sha256"))
    if not hmac.compare_digest(proof, hmac.digest(key.encode(), other + ours + theirs, "sha256")):
        raise ConnectionError("the other side does not know this start's key")
    return Link(connection)
