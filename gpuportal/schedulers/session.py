"""paramiko's session, set up for gigabytes and for many threads."""

import io
import queue
import socket
import threading
from typing import Any, cast

import paramiko
from paramiko.buffered_pipe import PipeTimeout
from paramiko.common import MSG_CHANNEL_CLOSE, MSG_CHANNEL_DATA, MSG_CHANNEL_EOF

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

    def open_channel(self, *args: Any, **options: Any) -> paramiko.Channel:
        channel = super().open_channel(*args, **options)
        channel.transport = cast(Any, _Outlet(self))
        return channel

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

    def _send_message(self, data: paramiko.Message) -> None:
        outlet: _Outlet | None = getattr(data, "outlet", None)
        if outlet is None or outlet.lets_out(data):
            super()._send_message(data)  # type: ignore[misc]

    def _parse_newkeys(self, m: paramiko.Message) -> None:
        super()._parse_newkeys(m)  # type: ignore[misc]
        while self._put_off:
            super()._send_user_message(self._put_off.pop(0))  # type: ignore[misc]


class _Outlet:
    """The session as one channel sees it. Drops a message that the channel's end has overtaken.

    paramiko makes a message under the channel's lock and sends it later. By then sshd may have freed the channel, and
    ends the whole connection, or has given its number to another call.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sent: set[int] = set()

    def lets_out(self, message: paramiko.Message) -> bool:
        """Call in the order of sending, which paramiko's `clear_to_send_lock` keeps."""
        kind = message.asbytes()[0]
        if MSG_CHANNEL_CLOSE in self._sent or (kind == MSG_CHANNEL_DATA and MSG_CHANNEL_EOF in self._sent):
            return False
        self._sent.add(kind)
        return True

    def _send_user_message(self, message: paramiko.Message) -> None:
        cast(Any, message).outlet = self
        self._session._send_user_message(message)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)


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
