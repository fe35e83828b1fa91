"""Tell the job's processes on a GPU from its neighbours'. In doubt, a process is nobody's."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path
from typing import Any, Callable

from .. import procfs
from .smi import Client

MOST_FOREIGN = 8
EMPTY_MB = 50  # less than any CUDA context takes
UNEXPLAINED_MB = 1024  # more than a driver keeps for itself
_FIRST_NAMESPACE = 0xEFFFFFFC  # the kernel's PROC_PID_INIT_INO
_MPS = "nvidia-cuda-mps"


def is_contained() -> bool:
    """Whether this process has its own process ids, as in a container."""
    try:
        return Path("/proc/self/ns/pid").stat().st_ino != _FIRST_NAMESPACE
    except OSError:
        return True


class Tenants:
    def __init__(self, is_contained: bool) -> None:
        self._is_contained = is_contained
        self._clients: list[Client] | None = None
        self._ours: set[int] = set()
        self._foreign: dict[int, dict[str, Any]] = {}
        self._knows_pids = not is_contained  # whether nvidia-smi numbers processes as we do

    def look(self, ask: Callable[[], list[Client] | None], family: list[int]) -> None:
        """`family`: the script's processes of late, some of which may have ended."""
        clients = self._clients = ask()
        if clients is None:
            return
        pids = {client.pid for client in clients if client.pid}
        self._ours = {pid for pid in pids if pid in self._ours or pid in family or _is_ours(pid)}
        if self._is_contained:
            # A driver may give the host's ids, and one of those may by chance be that of a process here.
            holders = {pid for pid in family if procfs.has_gpu(pid)}
            self._ours = self._ours & holders if holders else self._ours
            self._knows_pids = bool(self._ours)
        others = [each for each in clients if each.pid and each.pid not in self._ours and not _is_mps(each)]
        suspects = {each.pid: each for each in others if each.pid and self._knows_pids}
        self._foreign = {pid: known for pid, known in self._foreign.items() if pid in suspects}
        if suspects.keys() - self._foreign.keys():
            # One of ours may have ended before it was looked up. If it is listed again, it was there all along.
            again = {client.pid for client in ask() or ()}
            self._foreign = {pid: _describe(client) for pid, client in suspects.items() if pid in again}

    def on(self, uuid: str, memory_mb: int | None) -> tuple[bool | None, list[dict[str, Any]] | None]:
        """Whether one of our processes is on a GPU, and those on it that are certainly not ours."""
        if self._clients is None:
            return None, None
        clients = [client for client in self._clients if client.uuid == uuid]
        if not clients and memory_mb is not None and memory_mb < EMPTY_MB:
            return False, []
        if not self._knows_pids:
            return None, None
        foreign = [
            {**self._foreign[client.pid], "memory_mb": client.memory_mb}
            for client in clients
            if client.pid is not None and client.pid in self._foreign
        ]
        foreign.sort(key=lambda process: -(process["memory_mb"] or 0))
        is_clear = all(client.pid in self._ours or client.pid in self._foreign for client in clients)
        # A driver that translates ids leaves out the processes of other containers, and some list none at all.
        unexplained = (memory_mb or 0) - sum(client.memory_mb or 0 for client in clients)
        hides = unexplained > UNEXPLAINED_MB and (self._is_contained or not clients)
        ours = True if any(client.pid in self._ours for client in clients) else False if is_clear else None
        if hides and not self._is_contained:
            ours = None
        return ours, foreign[:MOST_FOREIGN] or ([] if is_clear and not hides else None)


def _is_ours(pid: int) -> bool:
    """A descendant, even a dying one, or a process that srun has started for the same job."""
    job = os.environ.get("SLURM_JOB_ID")
    if job and f"SLURM_JOB_ID={job}".encode() in procfs.read(pid, "environ").split(b"\0"):
        return True
    if job and re.search(rb"/job_%b\b" % re.escape(job.encode()), procfs.read(pid, "cgroup")):
        return True
    seen = set()
    while pid and pid not in seen and pid != os.getpid():
        seen.add(pid)
        fields = procfs.stat(pid)
        pid = int(fields[1]) if fields else 0
    return pid == os.getpid()


def _is_mps(client: Client) -> bool:
    """That server computes for its clients, whoever has started it."""
    return (_program(client) or "").startswith(_MPS)


def _program(client: Client) -> str | None:
    """Without its folder, and without the arguments that some programs put into their title."""
    words = (client.command or procfs.read(client.pid or 0, "comm").decode(errors="replace")).split()
    return words[0].rpartition("/")[2][:64] or None if words else None


def _describe(client: Client) -> dict[str, Any]:
    owner = re.search(rb"^Uid:\s+([0-9]+)", procfs.read(client.pid or 0, "status"), re.MULTILINE)
    try:
        user = pwd.getpwuid(int(owner[1])).pw_name if owner else None
    except KeyError:
        user = owner[1].decode() if owner else None
    return {"pid": client.pid, "name": _program(client), "user": user}
