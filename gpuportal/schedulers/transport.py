"""Run POSIX shell scripts on a login node, in the account's home."""

import contextlib
import dataclasses
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from gpuportal.schedulers import framing
from gpuportal.schedulers.errors import LoginRefused, Unreachable
from gpuportal.schedulers.exchange import Exchange, Reply, Shell
from gpuportal.schedulers.questions import Ask

CHANNELS = 8  # OpenSSH refuses the 11th
TRANSFER_CHANNELS = 4
SMALL_TRANSFER_BYTES = 1 << 20
SLOWEST_BYTES_PER_SECOND = 20_000
SECONDS = 60.0
LIMIT = 16 << 20


class Transport(ABC):
    """Thread-safe. A call returns the script's reply, whatever its exit status, or raises Unreachable."""

    def __init__(self) -> None:
        self._channels = threading.Semaphore(CHANNELS)
        self._transfers = threading.Semaphore(TRANSFER_CHANNELS)
        self._closing = threading.Event()

    @property
    def obstacle(self) -> LoginRefused | None:
        """Why every call fails at once, for as long as no login will be tried."""
        return None

    @property
    def refusal(self) -> str:
        return str(self.obstacle or "")

    @property
    def is_closed(self) -> bool:
        return self._closing.is_set()

    def sign_in(self, ask: Ask) -> bool:
        """Log in now unless the connection stands, whatever the obstacle. Returns whether the login took a person."""
        return False

    def run(self, script: str, *, seconds: float = SECONDS, limit: int = LIMIT) -> Reply:
        stdout = bytearray()
        reply = self._exchange(script, (), stdout.extend, seconds, limit)
        return dataclasses.replace(reply, stdout=bytes(stdout))

    def run_each(self, scripts: Sequence[str], *, before: str = "", limit: int = LIMIT) -> list[Reply]:
        """Run several scripts in one round trip. Each reply's stdout holds both of its script's streams."""
        marker = framing.new_marker()
        parts = [f"(\n{script}\n) 2>&1; printf {marker}%03d $?" for script in scripts]
        reply = self.run("\n".join([before, *parts]), limit=limit)
        pieces = reply.stdout.split(marker.encode())
        if len(pieces) != len(scripts) + 1:
            raise Unreachable(f"The login node's shell stopped early: {reply.complaint}")
        outputs = [pieces[0], *(piece[3:] for piece in pieces[1:-1])]
        return [Reply(int(piece[:3]), output) for piece, output in zip(pieces[1:], outputs, strict=False)]

    def upload(self, script: str, source: Iterable[bytes], size: int) -> Reply:
        """Stream about `size` bytes to the script's standard input."""
        return self._transfer(script, source, lambda _: None, size, LIMIT)

    def download(self, script: str, sink: Callable[[bytes], object], size: int) -> Reply:
        """Stream at most `size` bytes of the script's standard output to `sink`."""
        return self._transfer(script, (), sink, size, size)

    def close(self) -> None:
        """End the calls under way, and refuse new ones."""
        self._closing.set()

    @abstractmethod
    def _open(self, seconds: float) -> Shell:
        """Start BOOTSTRAP under /bin/sh, or raise Unreachable."""

    def _transfer(
        self, script: str, source: Iterable[bytes], sink: Callable[[bytes], object], size: int, limit: int
    ) -> Reply:
        # Large transfers queue among themselves first, which leaves channels for watching.
        with self._transfers if size > SMALL_TRANSFER_BYTES else contextlib.nullcontext():
            return self._exchange(script, source, sink, SECONDS + size / SLOWEST_BYTES_PER_SECOND, limit)

    def _exchange(
        self, script: str, source: Iterable[bytes], sink: Callable[[bytes], object], seconds: float, limit: int
    ) -> Reply:
        with self._channels:
            self._check_open()
            return Exchange(self._open(seconds), seconds, self._closing).run(script, source, sink, limit)

    def _check_open(self) -> None:
        if self._closing.is_set():
            raise Unreachable("The connection has been closed.")
