"""The transport for a login node that is reached over SSH: one connection, and a channel for each call."""

import contextlib
import copy
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import paramiko

from gpuportal.schedulers import keys
from gpuportal.schedulers.connection import FAULTS, Connection, Hop
from gpuportal.schedulers.errors import LoginRefused, SignInNeeded, Unreachable, UntrustedHost
from gpuportal.schedulers.exchange import POLL_SECONDS, Shell
from gpuportal.schedulers.framing import BOOTSTRAP
from gpuportal.schedulers.hostkeys import parse_host_key
from gpuportal.schedulers.questions import Ask
from gpuportal.schedulers.transport import Transport

__all__ = ["SshTransport", "parse_host_key"]

CONNECT_SECONDS = 20.0
READ_BYTES = 256 << 10  # malloc gives larger pieces back to the system, and each then costs page faults anew


class SshTransport(Transport):
    """Connects at the first call, and again at the first call after a drop, as long as a key alone is enough.

    Sites lock an account that keeps trying, so for `rest_seconds` after a refused login every call fails at once.
    Only `sign_in` connects if `attended`, after a login that took a person, or after a host key that is not pinned.
    `key` is called at each login, in place of reading `key_file`.
    """

    def __init__(
        self,
        host: str,
        port: int,
        username: str,
        key_file: Path | str | None,
        host_key: str,
        rest_seconds: float = 0,
        *,
        key: Callable[[], paramiko.PKey] | None = None,
        jump: Hop | None = None,
        attended: bool = False,
    ) -> None:
        super().__init__()
        self._host = host
        self._username = username
        self._route = [*([jump] if jump else []), Hop(host, port, username, host_key)]
        self._key = key if key_file is None else functools.partial(keys.from_file, Path(key_file))
        self._attended = attended
        self._connecting = threading.Lock()
        self._connection = Connection()
        self._failure: Unreachable | None = None
        self._rest_seconds = rest_seconds
        self._rest_until = 0.0

    @property
    def obstacle(self) -> LoginRefused | None:
        if self._connection.is_active:
            return None
        if self._attended:
            return SignInNeeded(f"The connection to {self._host} has ended, and a new one needs a sign-in.")
        failure = self._failure
        return failure if isinstance(failure, LoginRefused) and time.monotonic() < self._rest_until else None

    def sign_in(self, ask: Ask) -> bool:
        with self._connecting:
            if not self._connection.answers(CONNECT_SECONDS):
                self._connect(CONNECT_SECONDS, ask)
            return self._attended

    def close(self) -> None:
        super().close()
        self._connection.drop()

    def _open(self, seconds: float) -> Shell:
        seconds = min(seconds, CONNECT_SECONDS)
        if (kept := self._connection).is_active:
            # A connection can die unnoticed while idle. Nothing has been sent yet, so trying again is safe.
            with contextlib.suppress(*FAULTS):
                return self._start_shell(kept, seconds)
        try:
            return self._start_shell(self._connected(seconds), seconds)
        except FAULTS as error:
            raise Unreachable(f"{self._host} accepted the login but did not start a shell.") from error

    def _start_shell(self, connection: Connection, seconds: float) -> Shell:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline - POLL_SECONDS:
            try:
                with connection.dropped_after(seconds):
                    channel = connection.session.open_streaming(2 * seconds)
                    channel.exec_command(f"/bin/sh -c '{BOOTSTRAP}'")
                return _Channel(connection, channel)
            except FAULTS:
                if not connection.is_active:
                    raise
                time.sleep(POLL_SECONDS)  # the host allows few sessions, or still counts some that have just ended
        raise Unreachable(f"{self._host} refused to start another session for {self._username}.")

    def _connected(self, seconds: float) -> Connection:
        earlier_failure = self._failure
        with self._connecting:
            if self._connection.is_active:
                return self._connection
            # Calls that waited for one login share its failure: sites ban an address that fails too often.
            if failure := self.obstacle or (self._failure is not earlier_failure and self._failure):
                raise copy.copy(failure)
            self._connect(seconds, None)
            return self._connection

    def _connect(self, seconds: float, ask: Ask | None) -> None:
        self._connection.drop()  # its jump host may still be there
        self._connection = connection = Connection()
        self._check_open()
        try:
            connection.establish(self._route, self._key() if self._key else None, ask, seconds)
        except Unreachable as error:
            self._failure, self._rest_until = error, 0.0
            if isinstance(error, LoginRefused):
                for_good = isinstance(error, UntrustedHost | SignInNeeded)
                self._rest_until = math.inf if for_good else time.monotonic() + self._rest_seconds
            raise
        self._attended, self._failure, self._rest_until = connection.took_a_person, None, 0.0
        if self._closing.is_set():
            connection.drop()
        self._check_open()


class _Channel(Shell):
    def __init__(self, connection: Connection, channel: paramiko.Channel) -> None:
        self._connection = connection
        self._channel = channel
        channel.settimeout(POLL_SECONDS)

    def write(self, data: bytes) -> int:
        with _link(), contextlib.suppress(TimeoutError):
            if taken := self._channel.send(data):
                return taken
            raise EOFError
        return 0

    def end_input(self) -> None:
        with _link():
            self._channel.shutdown_write()

    def read(self, *, stderr: bool) -> bytes | None:
        with _link(), contextlib.suppress(TimeoutError):
            piece = self._channel.recv_stderr(READ_BYTES) if stderr else self._channel.recv(READ_BYTES)
            if piece or self._connection.is_active:
                return piece
            raise EOFError
        return None

    def close(self) -> None:
        with contextlib.suppress(*FAULTS):
            self._channel.close()

    def sever(self) -> None:
        self._connection.drop()


@contextlib.contextmanager
def _link() -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        raise Unreachable("The connection to the login node was lost.") from error
