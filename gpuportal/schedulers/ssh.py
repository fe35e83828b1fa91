"""The transport for a login node that is reached over SSH: one connection, and a channel for each call."""

import base64
import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import paramiko

from gpuportal.schedulers.errors import LoginRefused, Unreachable
from gpuportal.schedulers.exchange import POLL_SECONDS, Shell
from gpuportal.schedulers.framing import BOOTSTRAP
from gpuportal.schedulers.transport import Transport

CONNECT_SECONDS = 20.0
KEEPALIVE_SECONDS = 30
READ_BYTES = 1 << 20

_KEY_TYPES = ("ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521", "ssh-rsa")
_FAULTS = (OSError, EOFError, paramiko.SSHException)


def parse_host_key(line: str) -> paramiko.PKey:
    """Read "TYPE BASE64", with or without a comment after it."""
    advice = 'Give one line like "ssh-ed25519 AAAA...": what ssh-keyscan prints, without the host\'s name.'
    words = line.split()
    if len(words) < 2 or words[0] not in _KEY_TYPES or len(line.strip().splitlines()) > 1:
        raise ValueError(f"This is not a host's public key. {advice}")
    try:
        blob = base64.b64decode(words[1], validate=True)
        key = paramiko.PKey.from_type_string(words[0], blob)
    except Exception as error:  # each type of key fails in its own way
        raise ValueError(f"This host key is damaged. {advice}") from error
    if key.asbytes() != blob or key.get_name() != words[0]:  # paramiko pads a key that was cut short
        raise ValueError(f"This host key is damaged. {advice}")
    return key


class SshTransport(Transport):
    """Connects at the first call, and again at the first call after a drop.

    Sites lock an account that keeps trying, so for `rest_seconds` after a refused login every call fails at once.
    """

    def __init__(
        self, host: str, port: int, username: str, key_file: Path | str, host_key: str, rest_seconds: float = 0
    ) -> None:
        super().__init__()
        self._host = host
        self._port = port
        self._username = username
        self._key_file = Path(key_file)
        self._host_key = parse_host_key(host_key)
        self._connecting = threading.Lock()
        self._connection: paramiko.Transport | None = None
        self._failure: Unreachable | None = None
        self._rest_seconds = rest_seconds
        self._rest_until = 0.0

    @property
    def refusal(self) -> str:
        return str(self._failure) if time.monotonic() < self._rest_until else ""

    def close(self) -> None:
        super().close()
        if self._connection:
            _drop(self._connection)

    def _open(self, seconds: float) -> Shell:
        seconds = min(seconds, CONNECT_SECONDS)
        kept = self._connection
        if kept and kept.is_active():
            # A connection can die unnoticed while idle. Nothing has been sent yet, so trying again is safe.
            with contextlib.suppress(*_FAULTS):
                return self._start_shell(kept, seconds)
        try:
            return self._start_shell(self._connected(seconds), seconds)
        except _FAULTS as error:
            raise Unreachable(f"{self._host} accepted the login but did not start a shell.") from error

    def _start_shell(self, connection: paramiko.Transport, seconds: float) -> Shell:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline - POLL_SECONDS:
            try:
                with _dropped_after(connection, seconds):
                    channel = connection.open_session(timeout=2 * seconds)
                    channel.exec_command(f"/bin/sh -c '{BOOTSTRAP}'")
                return _Channel(connection, channel)
            except _FAULTS:
                if not connection.is_active():
                    raise
                time.sleep(POLL_SECONDS)  # the host allows few sessions, or still counts some that have just ended
        raise Unreachable(f"{self._host} refused to start another session for {self._username}.")

    def _connected(self, seconds: float) -> paramiko.Transport:
        earlier_failure = self._failure
        with self._connecting:
            if self._connection and self._connection.is_active():
                return self._connection
            # Calls that waited for one login share its failure: sites ban an address that fails too often.
            if self._failure and (self._failure is not earlier_failure or self.refusal):
                raise type(self._failure)(*self._failure.args)
            try:
                self._connection = self._connect(seconds)
            except Unreachable as error:
                self._failure = error
                if isinstance(error, LoginRefused):
                    self._rest_until = time.monotonic() + self._rest_seconds
                raise
            if self._closing.is_set():
                _drop(self._connection)
            self._check_open()
            return self._connection

    def _connect(self, seconds: float) -> paramiko.Transport:
        key = self._private_key()
        place = f"{self._host}:{self._port}"
        try:
            link = socket.create_connection((self._host, self._port), timeout=seconds)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Unreachable(
                f"Could not reach {place}: {cause}. Check the address, the network and any VPN."
            ) from error
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = paramiko.Transport(link)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(_drop, connection)
            try:
                with _dropped_after(connection, seconds):
                    self._verify_host(connection)
                    self._log_in(connection, key)
            except _FAULTS as error:
                raise Unreachable(f"{place} did not complete an SSH login: {str(error) or 'no answer'}.") from error
            on_failure.pop_all()
        connection.set_keepalive(KEEPALIVE_SECONDS)
        return connection

    def _private_key(self) -> paramiko.PKey:
        try:
            return paramiko.PKey.from_path(self._key_file)
        except Exception as error:  # each type of key fails in its own way
            raise LoginRefused(
                f"Could not read the private key {self._key_file}. It must be in OpenSSH's format, with no passphrase."
            ) from error

    def _verify_host(self, connection: paramiko.Transport) -> None:
        # A host has a key of each type, and shows the first type that the client names.
        pinned = self._host_key.get_name()
        wanted = ("rsa-sha2-512", "rsa-sha2-256") if pinned == "ssh-rsa" else (pinned,)
        options = connection.get_security_options()
        options.key_types = sorted(options.key_types, key=lambda name: name not in wanted)
        connection.start_client()
        shown = connection.get_remote_server_key()
        if shown.asbytes() != self._host_key.asbytes():
            raise LoginRefused(
                f"{self._host} showed the host key {shown.fingerprint}, not the pinned {self._host_key.fingerprint}. "
                "Ask the site whether its key has changed before you pin the new one."
            )

    def _log_in(self, connection: paramiko.Transport, key: paramiko.PKey) -> None:
        try:
            connection.auth_publickey(self._username, key)
        except paramiko.AuthenticationException as error:
            if not connection.is_active():  # paramiko reports a dropped connection in the same way
                raise EOFError("the connection was lost") from error
            raise LoginRefused(
                f"{self._host} refused the key for {self._username}. Add its public half to authorized_keys there."
            ) from error
        if not connection.is_authenticated():
            raise LoginRefused(f"{self._host} took the key for {self._username}, but also wants a second factor.")


class _Channel(Shell):
    def __init__(self, connection: paramiko.Transport, channel: paramiko.Channel) -> None:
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
            if piece or self._connection.is_active():
                return piece
            raise EOFError
        return None

    def close(self) -> None:
        with contextlib.suppress(*_FAULTS):
            self._channel.close()

    def sever(self) -> None:
        _drop(self._connection)


@contextlib.contextmanager
def _link() -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise Unreachable("The connection to the login node was lost.") from error


@contextlib.contextmanager
def _dropped_after(connection: paramiko.Transport, seconds: float) -> Iterator[None]:
    """Several of paramiko's waits have no timeout, but all of them end with the connection."""
    timer = threading.Timer(seconds, _drop, [connection])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _drop(connection: paramiko.Transport) -> None:
    link = connection.sock
    assert isinstance(link, socket.socket)
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)  # first, to free any thread that is blocked in a write
    connection.close()
    link.close()
