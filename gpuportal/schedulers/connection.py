"""One SSH connection to a login node, perhaps through a jump host. Each host must first show its pinned key."""

import contextlib
import socket
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import paramiko

from gpuportal.schedulers import hostkeys
from gpuportal.schedulers.errors import NotReached, Unreachable, UntrustedHost
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.login import Login
from gpuportal.schedulers.questions import Ask
from gpuportal.schedulers.session import Session

FAULTS = (OSError, EOFError, paramiko.SSHException)
KEEPALIVE_SECONDS = 30
# For all of one host's questions together. sshd allows 120 s unless the site says otherwise.
ATTENDED_SECONDS = 600.0


@dataclass(frozen=True)
class Hop:
    host: str
    port: int
    username: str
    host_key: str  # empty until someone has confirmed it

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Connection:
    """Made once. `drop` may be called from any thread, and ends whatever waits on it."""

    def __init__(self) -> None:
        self.took_a_person = False
        self._socket: socket.socket | None = None
        self._sessions: list[Session] = []
        self._established = False
        self._dropped = False

    @property
    def session(self) -> Session:
        return self._sessions[-1]

    @property
    def is_active(self) -> bool:
        return self._established and all(session.is_active() for session in self._sessions)

    def establish(self, route: Sequence[Hop], key: paramiko.PKey | None, ask: Ask | None, seconds: float) -> None:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.drop)
            for place, hop in enumerate(route):
                link = self._tunnel(route[place - 1], hop, seconds) if place else self._dial(hop, seconds)
                self._sessions.append(Session(link))
                self.session.auth_timeout = None  # type: ignore[assignment]
                self._verify(hop, seconds, is_jump=place < len(route) - 1)
                try:
                    with self.dropped_after(ATTENDED_SECONDS if ask else seconds):
                        self.took_a_person |= Login(self.session, hop.host, hop.username, key, ask).run()
                except FAULTS as error:
                    raise Unreachable(f"{hop} did not complete an SSH login: {_cause(error)}.") from error
                self.session.set_keepalive(KEEPALIVE_SECONDS)
            on_failure.pop_all()
        self._established = True

    def answers(self, seconds: float) -> bool:
        """Whether the host is still there. A connection can die unnoticed while idle."""
        if self.is_active:
            with self.dropped_after(seconds), contextlib.suppress(*FAULTS):
                self.session.global_request("keepalive@openssh.com")
                return self.is_active
        return False

    @contextlib.contextmanager
    def dropped_after(self, seconds: float) -> Iterator[None]:
        """Several of paramiko's waits have no timeout, but all of them end with the connection."""
        timer = threading.Timer(seconds, self.drop)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def drop(self) -> None:
        self._dropped = True
        if link := self._socket:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)  # first, to free any thread that is blocked in a write
            for session in self._sessions:
                with contextlib.suppress(*FAULTS):
                    session.close()
            link.close()

    def _dial(self, hop: Hop, seconds: float) -> socket.socket:
        try:
            link = socket.create_connection((hop.host, hop.port), timeout=seconds)
        except (OSError, UnicodeError) as error:
            raise _not_reached(hop, _cause(error)) from error
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = link
        if self._dropped:
            raise Unreachable("The connection has been closed.")
        return link

    def _tunnel(self, jump: Hop, hop: Hop, seconds: float) -> paramiko.Channel:
        try:
            with self.dropped_after(seconds):
                return self.session.open_channel("direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0))
        except FAULTS as error:
            forbidden = getattr(error, "code", None) == paramiko.common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
            cause = "does not forward connections to" if forbidden else "could not reach"
            raise NotReached(
                f"The jump host {jump.host} took the login, but {cause} {hop}. Ask the portal's staff to check both."
            ) from error

    def _verify(self, hop: Hop, seconds: float, is_jump: bool) -> None:
        pinned = hostkeys.parse_host_key(hop.host_key) if hop.host_key else None
        if pinned:
            # A host has a key of each type, and shows the first type that the client names.
            wanted = ("rsa-sha2-512", "rsa-sha2-256") if pinned.get_name() == "ssh-rsa" else (pinned.get_name(),)
            options = self.session.get_security_options()
            options.key_types = sorted(options.key_types, key=lambda name: name not in wanted)
        try:
            with self.dropped_after(seconds):
                self.session.start_client()
            shown = self.session.get_remote_server_key()
        except FAULTS as error:
            if not self.session.remote_version:  # as when a firewall takes the connection and goes no further
                raise _not_reached(hop, "no SSH server answered") from error
            raise Unreachable(f"{hop} did not complete an SSH login: {_cause(error)}.") from error
        if pinned is None:
            message = f"{hop.host} showed the host key {shown.fingerprint}, which is not confirmed yet."
        elif shown.asbytes() != pinned.asbytes():
            message = (
                f"The host key of {hop.host} has changed: it showed {shown.fingerprint}, not the pinned "
                f"{pinned.fingerprint}. Nothing was sent to it, and nothing will be until the new key is accepted."
            )
        else:
            return
        raise UntrustedHost(message, hostkeys.line(shown), is_jump)


def _cause(error: Exception) -> str:
    return printable(str(getattr(error, "strerror", None) or error)).rstrip(".") or "no answer"


def _not_reached(hop: Hop, cause: str) -> NotReached:
    return NotReached(
        f"Could not reach {hop}: {cause}. No password or key was sent, so the fault is not in them. "
        "If the site needs its VPN or campus network, the machine that runs the portal must be on it."
    )
