"""The transport for a portal that runs on the login node itself."""

import contextlib
import os
import selectors
import signal
import subprocess
from collections.abc import Sequence
from typing import IO

from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import POLL_SECONDS, Shell
from gpuportal.schedulers.framing import BOOTSTRAP
from gpuportal.schedulers.transport import Transport

READ_BYTES = 1 << 20
# Slurm hands the submitter's environment to the job, and the portal's holds its secrets.
INHERITED = ("HOME", "USER", "LOGNAME", "PATH", "LANG", "TZ", "CONDOR_CONFIG", "SLURM_CONF")


class LocalTransport(Transport):
    """`prefix` is put before the shell's command line, to enter a sandbox or become another user."""

    def __init__(self, prefix: Sequence[str] = ()) -> None:
        super().__init__()
        self._argv = [*prefix, "/bin/sh", "-c", BOOTSTRAP]

    def _open(self, seconds: float) -> Shell:
        try:
            return _Process(self._argv)
        except OSError as error:
            raise Unreachable(f"Could not run {self._argv[0]}: {error.strerror}.") from error


class _Process(Shell):
    def __init__(self, argv: list[str]) -> None:
        self._process = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={name: os.environ[name] for name in INHERITED if name in os.environ},
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout, self._stderr = self._process.stdin, self._process.stdout, self._process.stderr
        os.set_blocking(self._stdin.fileno(), False)

    def write(self, data: bytes) -> int:
        try:
            return os.write(self._stdin.fileno(), data) if _ready(self._stdin, selectors.EVENT_WRITE) else 0
        except BlockingIOError:
            return 0
        except BrokenPipeError as error:
            raise Unreachable("The shell has ended.") from error

    def end_input(self) -> None:
        self._stdin.close()

    def read(self, *, stderr: bool) -> bytes | None:
        pipe = self._stderr if stderr else self._stdout
        return os.read(pipe.fileno(), READ_BYTES) if _ready(pipe, selectors.EVENT_READ) else None

    def close(self) -> None:
        for pipe in (self._stdin, self._stdout, self._stderr):
            pipe.close()
        self.sever()
        self._process.wait()

    def sever(self) -> None:
        if self._process.returncode is None:  # until it is waited for, its id cannot be another's
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)


def _ready(pipe: IO[bytes], event: int) -> bool:
    with selectors.PollSelector() as selector:
        selector.register(pipe, event)
        return bool(selector.select(POLL_SECONDS))
