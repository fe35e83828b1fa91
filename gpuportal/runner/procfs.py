"""What /proc shows of one process. A process that has ended, or is hidden, has no fields and holds nothing."""

from __future__ import annotations

import contextlib
import os
import re

# NVIDIA's, AMD's, WSL's and any other maker's. A program can open /dev/nvidiactl and find no GPU that it can use.
_GPU = re.compile(r"/dev/(nvidia[0-9]+|kfd|dxg|dri/renderD[0-9]+)")
_AMOUNT = re.compile(rb"^(\w+):\s+([0-9]+) kB$", re.MULTILINE)


def read(pid: int, name: str) -> bytes:
    """Without pathlib and buffers, which cost several times what the kernel does."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 16)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def listed(pid: int, name: str) -> list[str] | None:
    try:
        with os.scandir(f"/proc/{pid}/{name}") as entries:
            return [entry.name for entry in entries]
    except OSError:
        return None


def stat(pid: int, name: str = "stat") -> list[bytes]:
    """The fields that are numbered in proc(5), from 3."""
    return read(pid, name).rpartition(b")")[2].split()


def cpu_ticks(pid: int) -> tuple[int, int] | None:
    """Its own, and those of the children that it has waited for."""
    ticks = list(map(int, stat(pid)[11:15]))
    return (sum(ticks[:2]), sum(ticks[2:])) if ticks else None


def resident_bytes(pid: int) -> tuple[int, int]:
    """Now, and at its peak. Mapped files are left out: the kernel drops their pages when memory is short."""
    status = _amounts(pid, "status")
    files = status.get(b"RssFile", 0)
    return status.get(b"VmRSS", 0) - files, status.get(b"VmHWM", 0) - files


def share_bytes(pid: int, resident: int) -> int:
    """A loader's workers share most of their pages with the process that forked them. This walks all of its pages."""
    shares = _amounts(pid, "smaps_rollup")
    if b"Pss_Anon" in shares:
        return shares[b"Pss_Anon"] + shares.get(b"Pss_Shmem", 0)
    if not shares:  # before Linux 4.14, or in a process that hides them
        shares = _summed_mappings(pid)
    return min(resident, shares.get(b"Pss", resident))


def has_gpu(pid: int) -> bool | None:
    descriptors = listed(pid, "fd")
    if descriptors is None:
        return None
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            if _GPU.fullmatch(os.readlink(f"/proc/{pid}/fd/{descriptor}")):
                return True
    return False


def _amounts(pid: int, name: str) -> dict[bytes, int]:
    return {key: 1024 * int(count) for key, count in _AMOUNT.findall(read(pid, name))}


def _summed_mappings(pid: int) -> dict[bytes, int]:
    try:
        with open(f"/proc/{pid}/smaps", "rb") as mappings:  # noqa: PTH123
            return {b"Pss": 1024 * sum(map(int, re.findall(rb"\nPss: +([0-9]+)", mappings.read())))}
    except OSError:
        return {}
