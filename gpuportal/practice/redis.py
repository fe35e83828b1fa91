"""A Redis server that only this user can reach."""

import contextlib
import re
import socket
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.folders import make_private, short_folder
from gpuportal.practice.processes import Child, wait_until, wait_until_ready


def socket_path(home: Path) -> Path:
    """Where the Redis of `home` listens: always short, and safe in a URL without quoting."""
    home = home.resolve()
    path = home / "redis" / "redis.sock"
    return path if re.fullmatch(r"[A-Za-z0-9/._-]{1,100}", str(path)) else short_folder(home) / "redis.sock"


class Redis:
    """Redis on a Unix socket. It keeps nothing on disk, since its messages only wake workers."""

    child: Child

    def __init__(self, home: Path, server: Path) -> None:
        self.socket = socket_path(home)
        self._home = home
        self._server = server
        self._running = False

    def start(self) -> None:
        make_private(self.socket.parent)
        # A second server would take the socket from the first without a word. One whose parent was killed soon ends.
        try:
            wait_until(lambda: not self._answers(), 3, "an earlier Redis to end")
        except PracticeError:
            raise PracticeError(
                f"Redis is already running for {self._home}. Stop that portal, or set GPUPORTAL_HOME to another folder."
            ) from None
        settings = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "dir": str(self.socket.parent),
            "save": "",
            "appendonly": "no",
            # Redis refuses to start when the environment names a locale that is not installed.
            "locale-collate": "C",
        }
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        self.child = Child("Redis", [str(self._server), *options], self._home / "logs" / "redis.log")
        wait_until_ready(self.child, self._answers, 30)
        self._running = True

    def stop(self) -> None:
        if not self._running:
            return
        self._running = False
        self.child.stop()
        self.socket.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.socket.parent.rmdir()

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2)
            try:
                connection.connect(str(self.socket))
                connection.sendall(b"PING\r\n")
                return connection.recv(16) == b"+PONG\r\n"
            except OSError:
                return False
