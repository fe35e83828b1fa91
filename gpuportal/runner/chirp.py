"""The job folder reached through HTCondor's chirp proxy."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator, TypeVar

from .folder import JobFolder

if TYPE_CHECKING or __package__ == "gpuportal.runner":
    from htchirp import HTChirp
else:
    from .htchirp import HTChirp

T = TypeVar("T")

CHUNK_BYTES = 1 << 20  # the proxy holds each write in memory, and serves the log only between two of them
LARGEST_OFFSET = 2**31 - 1  # the proxy parses offsets as C ints
REPLY_SECONDS = 60
PATIENCE_SECONDS = 2400  # HTCondor's default job lease: a job outlives a silent submit machine for this long
BRIEF_PATIENCE_SECONDS = 1.0


class _Socket(socket.socket):
    def recv(self, size: int, flags: int = 0) -> bytes:
        data = super().recv(size, flags)
        if not data:  # htchirp would ask again forever
            raise ConnectionResetError("the chirp proxy closed the connection")
        return data


class _Client(HTChirp):  # type: ignore[misc]
    def connect(self, auth_method: str | None = None) -> None:
        self.disconnect()
        self.socket = _Socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        self.socket.settimeout(self.timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.connect((self.host, self.port))
        self._authenticate(auth_method or self.authentication)


class ChirpFolder(JobFolder):
    def __init__(self) -> None:
        self._thread = threading.local()  # a connection each, so that an upload never holds up the log
        self._patience = BRIEF_PATIENCE_SECONDS

    @classmethod
    def connect(cls) -> ChirpFolder | None:
        """Return None where the site has chirp off."""
        if not Path(os.environ.get("_CONDOR_CHIRP_CONFIG", ".chirp.config")).is_file():
            return None
        folder = cls()
        try:
            # A site can leave the proxy on for job attributes and still refuse it files.
            folder.names("starts")
        except OSError:
            return None
        folder._patience = PATIENCE_SECONDS
        return folder

    def hurry(self) -> None:
        self._patience = BRIEF_PATIENCE_SECONDS

    def names(self, folder: str) -> list[str]:
        listed = self._call(folder, lambda client: client.getdir(folder))
        return [name for name in listed if name not in ("", ".", "..")]

    def exists(self, name: str) -> bool:
        parent, _, child = name.rpartition("/")
        try:
            return child in self.names(parent or ".")
        except OSError:
            if parent and not self.exists(parent):
                return False
            raise

    def make_folder(self, name: str) -> bool:
        try:
            self._call(name, lambda client: client.mkdir(name, 0o755))
        except OSError:
            if self.exists(name):
                return False
            raise
        return True

    def write_at(self, name: str, offset: int, data: bytes) -> None:
        def write(client: Any) -> None:
            appending = offset > LARGEST_OFFSET
            arrived = client.stat(name)["size"] - offset if appending else 0  # in an earlier try
            with _opened(client, name, "wca" if appending else "wc") as descriptor:
                _write_all(client, descriptor, data[arrived:], None if appending else offset)

        self._call(name, write)

    def put(self, source: Path, name: str) -> None:
        with source.open("rb") as content:

            def upload(client: Any) -> None:
                content.seek(0)
                with _opened(client, name, "wct") as descriptor:
                    for chunk in iter(lambda: content.read(CHUNK_BYTES), b""):
                        _write_all(client, descriptor, chunk, None)
                    client._fsync(descriptor)

            self._call(name, upload)

    def rename(self, old: str, new: str) -> None:
        try:
            self._call(old, lambda client: client.rename(old, new))
        except OSError:
            # The first try may have worked, with only its reply lost.
            if self.exists(old) or not self.exists(new):
                raise

    def size(self, name: str) -> int:
        return int(self._call(name, lambda client: client.stat(name))["size"])

    def read(self, name: str) -> bytes:
        def download(client: Any) -> bytes:
            with _opened(client, name, "r") as descriptor:
                return b"".join(iter(lambda: client._read(descriptor, CHUNK_BYTES), b""))

        return self._call(name, download)

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):  # refused for a folder
            self._call(name, lambda client: client.unlink(name))
            return
        if self.exists(name):
            self._call(name, lambda client: client.rmall(name))

    def _call(self, name: str, operation: Callable[[Any], T]) -> T:
        """Run an operation, from its beginning again after each dropped connection."""
        first_failure = None
        while True:
            try:
                return operation(self._client())
            except (OSError, HTChirp.TryAgain, HTChirp.Busy, HTChirp.Offline) as error:
                self._disconnect()
                first_failure = first_failure or time.monotonic()
                waited = time.monotonic() - first_failure
                if waited > self._patience:
                    raise OSError(f"chirp could not reach {name}: {error}") from error
                time.sleep(min(0.05 + waited / 4, 0.5))
            except (HTChirp.NoSpace, HTChirp.UnknownError) as error:
                self._disconnect()
                # Chirp has no code for a full quota, and reports it as unknown.
                number = errno.ENOSPC if isinstance(error, HTChirp.NoSpace) else errno.EDQUOT
                raise OSError(number, f"chirp refused {name}: {error}") from error
            except (HTChirp.ChirpError, RuntimeError, ValueError) as error:
                self._disconnect()  # a refusal may leave data unread in the connection
                raise OSError(f"chirp refused {name}: {error}") from error

    def _client(self) -> Any:
        if getattr(self._thread, "client", None) is None:
            client = _Client(timeout=REPLY_SECONDS)
            client.connect()
            self._thread.client = client
        return self._thread.client

    def _disconnect(self) -> None:
        if getattr(self._thread, "client", None) is not None:
            self._thread.client.disconnect()
        self._thread.client = None


@contextlib.contextmanager
def _opened(client: Any, name: str, flags: str) -> Iterator[int]:
    descriptor = client._open(name, flags, 0o644)
    try:
        yield descriptor
    except HTChirp.ChirpError:
        # The submit machine keeps a file open when its connection ends, and with it the room of a removed one.
        with contextlib.suppress(Exception):
            client._close(descriptor)
        raise
    client._close(descriptor)


def _write_all(client: Any, descriptor: int, data: bytes, offset: int | None) -> None:
    if not data:  # an empty write fails an assertion in HTCondor's starter, which ends the start
        return
    written = client._write(descriptor, data, len(data), offset)
    if written != len(data):
        raise HTChirp.NoSpace(f"Only {written} of {len(data)} bytes were stored.")
