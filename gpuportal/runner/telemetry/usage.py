"""What the script's processes use of their node: cores, memory, and time blocked on storage."""

from __future__ import annotations

import re
import time

from .. import procfs

COST = 0.002  # the share of one core that each of the two dear measurements may take
# Where a thread sleeps uninterruptibly for something other than storage: a lock, a fork, or the GPU's driver.
_NOT_STORAGE = re.compile(rb"rwsem|mutex|mmap|fork|clone|^(os|nv|uvm)_|^_nv|refrigerator|rcu")


class Allowance:
    """Spaces out work whose cost grows with the job. `with` it, the work is charged."""

    def __init__(self) -> None:
        self._due = self._began = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def __enter__(self) -> None:
        self._began = time.thread_time()

    def __exit__(self, *_: object) -> None:
        self._due = time.monotonic() + (time.thread_time() - self._began) / COST


class Work:
    def __init__(self) -> None:
        self._ticks: dict[int, tuple[int, int]] = {}

    def ticks(self, pids: list[int]) -> int:
        """Since the last call, also of the processes that have come and gone meanwhile."""
        before = self._ticks
        read = {pid: procfs.cpu_ticks(pid) for pid in {*pids, *before}}  # a zombie's are not yet its parent's
        now = self._ticks = {pid: ticks for pid, ticks in read.items() if ticks}
        own, inherited = (
            sum(max(0, ticks[kind] - before.get(pid, (0, 0))[kind]) for pid, ticks in now.items()) for kind in (0, 1)
        )
        counted = sum(sum(ticks) for pid, ticks in before.items() if pid not in now)
        return own + max(0, inherited - counted)


class Memory:
    def __init__(self) -> None:
        self._allowance = Allowance()
        self._resident: dict[int, int] = {}  # when the shares were last added up
        self._total = 0

    def held_bytes(self, pids: list[int]) -> int | None:
        resident = {pid: procfs.resident_bytes(pid)[0] for pid in pids}
        if len(resident) == 1 or not any(resident.values()):
            return sum(resident.values()) or None
        survivor = max((resident.get(pid, 0) for pid in self._resident), default=0)
        # A loader's worker is often the largest by a little, and ends with every epoch.
        has_ended = any(size > 2 * survivor for pid, size in self._resident.items() if pid not in resident)
        has_begun = max(resident.values()) > 2 * survivor
        if self._allowance.is_due() or has_ended or has_begun:
            with self._allowance:
                self._total = sum(procfs.share_bytes(pid, size) for pid, size in resident.items())
            self._resident = resident
        # A worker that has been replaced since is taken to hold what its forerunner did.
        growth = sum(size - self._resident[pid] for pid, size in resident.items() if pid in self._resident)
        return min(max(self._total + growth, max(resident.values())), sum(resident.values()))


class Blocking:
    """By glances at the threads' states: the kernel's own account is off by default, and leaves out NFS."""

    def __init__(self) -> None:
        self._allowance = Allowance()
        self._glances: list[bool] = []

    def glance(self, pids: list[int]) -> None:
        if pids and self._allowance.is_due():
            with self._allowance:
                self._glances.append(any(map(_is_blocked, pids)))

    def share(self) -> float | None:
        """Since the last call."""
        glances, self._glances = self._glances, []
        return round(sum(glances) / len(glances), 2) if glances else None


def _is_blocked(pid: int) -> bool:
    return any(
        procfs.stat(pid, f"task/{thread}/stat")[:1] == [b"D"]
        and not _NOT_STORAGE.search(procfs.read(pid, f"task/{thread}/wchan"))
        for thread in procfs.listed(pid, "task") or ()
    )
