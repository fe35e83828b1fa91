"""One script's run: feed its input and drain both of its streams, under one deadline."""

import contextlib
import itertools
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gpuportal.schedulers import framing
from gpuportal.schedulers.errors import Unreachable

POLL_SECONDS = 0.1
STALL_SECONDS = 60.0
OVERRUN_SECONDS = 2.0
WRITE_BYTES = 32 << 10
STDERR_BYTES = 16 << 10
TIMED_OUT = 124  # the exit status of `timeout`


@dataclass(frozen=True)
class Reply:
    code: int
    stdout: bytes
    stderr: bytes = b""

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def was_killed(self) -> bool:
        """By a signal, so its work may be half done."""
        return 128 < self.code < 160

    @property
    def complaint(self) -> str:
        """What the script said about its failure, short enough for a message."""
        return printable(self.stderr.strip() or self.stdout) or f"exit status {self.code}"


def printable(said: bytes | str) -> str:
    """The end of some untrusted output, as one line."""
    text = said[-1000:].decode(errors="replace") if isinstance(said, bytes) else said[-1000:]
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


class Shell(ABC):
    """A running BOOTSTRAP. Reads and writes wait for POLL_SECONDS, and raise Unreachable if the link is lost."""

    @abstractmethod
    def write(self, data: bytes) -> int:
        """Return how many bytes were taken."""

    @abstractmethod
    def end_input(self) -> None: ...

    @abstractmethod
    def read(self, *, stderr: bool) -> bytes | None:
        """Return None if nothing came, and no bytes at the stream's end."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def sever(self) -> None:
        """Called from another thread, to free a call that is stuck in one of the other methods."""


class Exchange:
    def __init__(self, shell: Shell, seconds: float, closing: threading.Event) -> None:
        self._shell = shell
        self._seconds = seconds
        self._closing = closing
        self._began = self._last_moved = time.monotonic()
        self._marker = framing.new_marker()
        self._output = framing.Unwrapper(self._marker)
        self._errors = framing.Unwrapper(self._marker)
        self._stderr = b""
        self._source_error: Exception | None = None
        self._stopping = False
        self._done = threading.Event()

    def run(self, script: str, source: Iterable[bytes], sink: Callable[[bytes], object], limit: int) -> Reply:
        """Pass the script's stdout to `sink`, and close the shell whatever happens."""
        pieces = itertools.chain([framing.wrap(script, self._marker, self._seconds)], source)
        _in_thread(self._watch)
        feeder, drainer = _in_thread(lambda: self._feed(pieces)), _in_thread(self._drain_stderr)
        try:
            self._drain_stdout(sink, limit)
            drainer.join(0 if self._source_error else OVERRUN_SECONDS)
        finally:
            self._stopping = True
            feeder.join()
            drainer.join()
            self._shell.close()
            self._done.set()
        if self._source_error:
            raise self._source_error
        if self._output.code is None:
            if said := printable(self._output.noise + self._errors.noise + self._stderr):
                raise Unreachable(f"The login node ended the session before it had answered. It said: {said}")
            raise Unreachable("The login node ended the session before it had answered.")
        if self._output.code == TIMED_OUT:
            raise self._late()
        return Reply(self._output.code, b"", self._stderr)

    def _drain_stdout(self, sink: Callable[[bytes], object], limit: int) -> None:
        room = limit
        while self._output.code is None and not self._source_error:
            if self._closing.is_set():
                raise Unreachable("The connection was closed before the login node had answered.")
            if self._overdue() > 0:
                raise self._late()
            piece = self._shell.read(stderr=False)
            if piece == b"":
                return
            if piece:
                self._last_moved = time.monotonic()
                data = self._output.feed(piece)
                room -= len(data)
                if room < 0:
                    raise Unreachable(f"The login node's answer was longer than the {limit:,} bytes allowed.")
                sink(data)

    def _drain_stderr(self) -> None:
        with contextlib.suppress(Unreachable):  # the reader of stdout reports it
            while self._errors.code is None and not self._stopping:
                piece = self._shell.read(stderr=True)
                if piece == b"":
                    return
                if piece:
                    self._stderr = (self._stderr + self._errors.feed(piece))[-STDERR_BYTES:]

    def _feed(self, pieces: Iterable[bytes]) -> None:
        try:
            for piece in pieces:
                sent = 0
                while sent < len(piece):
                    if self._stopping:
                        return
                    if taken := self._shell.write(piece[sent : sent + WRITE_BYTES]):
                        sent += taken
                        self._last_moved = time.monotonic()
            self._shell.end_input()
        except Unreachable:
            pass  # a script may end without reading its input, and its reply says why
        except Exception as error:
            self._source_error = error

    def _watch(self) -> None:
        while not self._done.wait(OVERRUN_SECONDS / 4):
            if self._overdue() > OVERRUN_SECONDS:
                self._shell.sever()
                return

    def _overdue(self) -> float:
        """A large transfer's deadline is hours away, so it also ends once nothing has moved for a while."""
        return time.monotonic() - min(self._began + self._seconds, self._last_moved + STALL_SECONDS)

    def _late(self) -> Unreachable:
        return Unreachable(f"The login node had not answered after {time.monotonic() - self._began:.0f} s.")


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="exchange", daemon=True)
    thread.start()
    return thread
