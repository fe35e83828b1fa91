"""Every process that the script has started, also those that left its group, as `timeout` does."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from . import procfs

PR_SET_CHILD_SUBREAPER = 36
_SIGTERM_BIT = 1 << (signal.SIGTERM - 1)


@dataclass(frozen=True)
class Process:
    pid: int
    group: int
    ignores_sigterm: bool
    catches_sigterm: bool


# The runner's own programs, by process id. Each leads a session, and nothing in that is the script's.
_errands: dict[int, subprocess.Popen[bytes]] = {}
_latest: tuple[float, list[Process]] = (0.0, [])


def start_errand(command: list[str]) -> subprocess.Popen[bytes]:
    errand = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    _errands[errand.pid] = errand
    return errand


def has_errand() -> bool:
    """Whether one has not ended yet, or has been killed and left a process that would not die."""
    for pid, errand in list(_errands.items()):
        try:
            code = errand.poll()
            if code is None or code < 0:
                os.killpg(pid, 0)
                return True
        except OSError:
            pass
        _errands.pop(pid, None)
    return False


def adopt_orphans() -> None:
    """Then a process whose shell has died is still our descendant, and its exit code is ours to read."""
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes  # some builds of Python lack it

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap_orphans(others: tuple[int, ...]) -> list[int]:
    """Return the exit codes of the adopted processes that have ended. The `others` have owners that wait for them."""
    codes = []
    with contextlib.suppress(ChildProcessError):
        while True:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if ended is None or ended.si_pid in others:
                break
            errand = _errands.get(ended.si_pid)
            if errand and errand.returncode is None:
                errand.wait()
                continue
            os.waitpid(ended.si_pid, 0)
            codes.append(ended.si_status + (0 if ended.si_code == os.CLD_EXITED else 128))
    return codes


def descendants(since: float | None = None) -> list[Process]:
    """Those that are alive. With `since`, a list will do that was made after that moment."""
    global _latest
    if since is not None and _latest[0] >= since:
        return _latest[1]
    began, errands = time.monotonic(), set(_errands)
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(IndexError):
            fields = procfs.stat(int(folder.name))
            children[int(fields[1])].append((int(folder.name), fields))
    errands.update(list(_errands))
    found = []
    pending = children.pop(os.getpid(), [])
    while pending:
        pid, fields = pending.pop()
        pending += children.pop(pid, [])
        if fields[0] != b"Z" and int(fields[3]) not in errands:
            ignored, caught = (bool(int(mask) & _SIGTERM_BIT) for mask in fields[30:32])
            found.append(Process(pid, int(fields[2]), ignored, caught))
    _latest = began, found
    return found


def written_files(pid: int) -> dict[str, bool]:
    """The paths that a process has open for writing, each with whether it is a log: appended to, or its output."""
    found: dict[str, bool] = {}
    with contextlib.suppress(OSError):
        for link in list(Path(f"/proc/{pid}/fd").iterdir()):
            with contextlib.suppress(OSError, IndexError, ValueError):
                flags = int(Path(f"/proc/{pid}/fdinfo/{link.name}").read_bytes().split(b"flags:")[1].split()[0], 8)
                if flags & (os.O_WRONLY | os.O_RDWR):
                    found[os.readlink(link)] = bool(flags & os.O_APPEND) or link.name in ("1", "2")
    return found
