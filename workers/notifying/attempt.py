"""One try at one message: its connection, its deadline, and how it can fail."""

import contextlib
import ipaddress
import socket
import ssl
import threading
import time
from types import TracebackType

from django.conf import settings

from jobs import units


class Undelivered(Exception):
    """The message is for the user. `is_final`: trying again would not help. `wait`: the seconds that were asked for."""

    def __init__(self, message: str, is_final: bool = False, wait: float = 0) -> None:
        super().__init__(message)
        self.is_final = is_final
        self.wait = wait


class Attempt:
    """A socket's timeout begins anew with every byte, so a timer cuts the connection when the time is up.

    Faults of the network leave the block as `Undelivered`, in words that quote nothing that the other side sent.
    """

    def __init__(self, who: str) -> None:
        self._who = who
        self._end = time.monotonic() + settings.NOTIFY_SECONDS
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Attempt":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._cleanup.close()
        if isinstance(error, OSError):
            raise Undelivered(f"{self._who} {self._describe(error)}.") from None

    def connect(self, host: str, port: int, only_public: bool = False) -> socket.socket:
        """The addresses that were checked are those connected to, whatever the name's next lookup would say."""
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        if only_public and not all(map(_is_public, addresses)):
            raise Undelivered(
                f"{host} has a private address. Ask the portal's staff to allow it as an internal host.", is_final=True
            )
        for number, address in enumerate(addresses[:-1]):
            with contextlib.suppress(OSError):
                return self._watch(socket.create_connection((address, port), self._left / (len(addresses) - number)))
        return self._watch(socket.create_connection((addresses[-1], port), self._left))

    def encrypt(self, connection: socket.socket, host: str) -> socket.socket:
        return self._cleanup.enter_context(ssl.create_default_context().wrap_socket(connection, server_hostname=host))

    @property
    def _left(self) -> float:
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def _watch(self, connection: socket.socket) -> socket.socket:
        self._cleanup.enter_context(connection)
        twin = self._cleanup.enter_context(connection.dup())  # TLS takes the original's descriptor away

        def cut() -> None:
            with contextlib.suppress(OSError):
                twin.shutdown(socket.SHUT_RDWR)

        connection.settimeout(self._left)
        timer = threading.Timer(self._left, cut)
        timer.daemon = True
        timer.start()
        self._cleanup.callback(timer.join)
        self._cleanup.callback(timer.cancel)
        return connection

    def _describe(self, error: OSError) -> str:
        if isinstance(error, TimeoutError) or time.monotonic() >= self._end:
            return f"did not answer within {units.duration(max(settings.NOTIFY_SECONDS, 1))}"
        match error:
            case ssl.SSLCertVerificationError():
                return f"has a certificate that cannot be trusted: {error.verify_message.rstrip('.')}"
            case ssl.SSLError():
                return "did not complete an encrypted connection"
            case socket.gaierror():
                return "could not be found by its name"
            case OSError(errno=int(), strerror=str(why)):
                return f"could not be reached: {why}"
            case _:
                return "broke the connection off, or gave an answer that cannot be read"


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_global
