"""paramiko's session, set up for gigabytes."""

import io
import queue
import socket
import threading
from typing import Any, cast

import paramiko
from paramiko.buffered_pipe import PipeTimeout

# GCM needs no second pass for a MAC, which halves the cost of a byte. paramiko would choose it last, after 3DES.
_FASTEST = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
WINDOW_BYTES = 4 << 20  # the most that a channel moves in a round trip
READ_AHEAD_BYTES = 120 << 10


class Session(paramiko.Transport):
    """Survives a change of keys, which paramiko begins after every 512 MiB.

    While keys change, paramiko makes every sender wait. If a channel closes just then, its own thread wants to answer,
    waits for itself, and ends the connection. So that thread's messages are put off until the new keys stand.
    """

    def __init__(self, link: socket.socket | paramiko.Channel) -> None:
        self._put_off: list[paramiko.Message] = []
        super().__init__(cast(socket.socket, _ReadAhead(link)))
        options = self.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FASTEST)

    def open_streaming(self, seconds: float) -> paramiko.Channel:
        """A session whose `recv` may give up to a packet more than it is asked for."""
        channel = self.open_session(window_size=WINDOW_BYTES, timeout=seconds)
        channel.in_buffer, channel.in_window_threshold = cast(Any, _Packets()), WINDOW_BYTES // 4
        if channel.closed:  # before its buffer was replaced
            channel.in_buffer.close()
        return channel

    def _send_user_message(self, data: paramiko.Message) -> None:
        if threading.current_thread() is self and not self.clear_to_send.is_set():
            self._put_off.append(data)
        else:
            super()._send_user_message(data)  # type: ignore[misc]

    def _parse_newkeys(self, m: paramiko.Message) -> None:
        super()._parse_newkeys(m)  # type: ignore[misc]
        while self._put_off:
            super()._send_user_message(self._put_off.pop(0))  # type: ignore[misc]


class _ReadAhead:
    """paramiko reads a socket twice for each packet, and each time must win the interpreter back from other threads."""

    def __init__(self, link: socket.socket | paramiko.Channel) -> None:
        self._link = link
        self._ahead = io.BytesIO()

    def recv(self, most: int) -> bytes:
        if data := self._ahead.read(most):
            return data
        self._ahead = io.BytesIO(self._link.recv(READ_AHEAD_BYTES))
        return self._ahead.read(most)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)


class _Packets:
    """In place of paramiko's buffer, which moves all that it holds at every read."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._has_ended = False

    def __len__(self) -> int:
        return self._queue.qsize()

    def feed(self, data: bytes) -> None:
        if data:
            self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)

    def read(self, about: int, seconds: float | None) -> bytes:
        pieces: list[bytes] = []
        while about > 0 and not self._has_ended and not (pieces and self._queue.empty()):
            try:
                piece = self._queue.get(timeout=seconds)
            except queue.Empty:
                raise PipeTimeout from None
            self._has_ended = piece is None
            pieces.append(piece or b"")
            about -= len(pieces[-1])
        return b"".join(pieces)
