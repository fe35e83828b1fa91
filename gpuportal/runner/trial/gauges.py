"""What /proc shows of the script's processes: their memory, their work, and whether they have opened a GPU."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path
from typing import Sequence

# NVIDIA's, AMD's, WSL's and any other maker's. A program can open /dev/nvidiactl and find no GPU that it can use.
_GPU = re.compile(r"/dev/(nvidia[0-9]+|kfd|dxg|dri/renderD[0-9]+)")
_AMOUNT = re.compile(r"^(\w+):\s+([0-9]+) kB$", re.MULTILINE)
LOOK_SECONDS = 0.2
BUSY_SHARE = 0.05  # of one CPU


class Gauges:
    def __init__(self) -> None:
        self.peak_bytes = 0
        self.opened_gpu: bool | None = None  # None until the open files of all the processes could be listed
        self.busy_at = self._looked = self._next_look = time.monotonic()
        self._ticks: dict[int, int] = {}

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_look

    def look(self, pids: Sequence[int]) -> None:
        began = time.monotonic()
        folders = [Path(f"/proc/{pid}") for pid in pids]
        held = [_memory(folder) for folder in folders]
        self.peak_bytes = max([self.peak_bytes, sum(now for now, _ in held), *(peak for _, peak in held)])
        if folders and not self.opened_gpu:
            opened = [_has_gpu(folder) for folder in folders]
            self.opened_gpu = True if any(opened) else self.opened_gpu if None in opened else False
        ticks = {pid: _cpu_ticks(folder) for pid, folder in zip(pids, folders)}
        used = sum(max(0, count - self._ticks.get(pid, 0)) for pid, count in ticks.items())
        if used / os.sysconf("SC_CLK_TCK") > BUSY_SHARE * (began - self._looked):
            self.busy_at = began
        self._ticks, self._looked = ticks, began
        # Adding up a large process's pages takes a while, and must not slow the training that is being timed.
        self._next_look = began + max(LOOK_SECONDS, min(20 * (time.monotonic() - began), 5))


def _memory(process: Path) -> tuple[int, int]:
    """Its share now, and its own peak. Mapped files are left out: the kernel drops their pages when memory is short."""
    status, shares = _amounts(process / "status"), _amounts(process / "smaps_rollup")
    files = status.get("RssFile", 0)
    now = status.get("VmRSS", 0) - files
    if "Pss_Anon" in shares:  # a loader's workers share most of theirs with the process that forked them
        now = shares["Pss_Anon"] + shares.get("Pss_Shmem", 0)
    elif "Pss" in shares:
        now = min(now, shares["Pss"])
    return now, status.get("VmHWM", 0) - files


def _amounts(path: Path) -> dict[str, int]:
    try:
        return {name: 1024 * int(count) for name, count in _AMOUNT.findall(path.read_text(errors="replace"))}
    except OSError:
        return {}


def _has_gpu(process: Path) -> bool | None:
    try:
        links = list((process / "fd").iterdir())
    except OSError:
        return None
    for link in links:
        with contextlib.suppress(OSError):
            if _GPU.fullmatch(os.readlink(link)):
                return True
    return False


def _cpu_ticks(process: Path) -> int:
    try:
        fields = (process / "stat").read_bytes().rpartition(b")")[2].split()  # numbered in proc(5), from 3
        return sum(map(int, fields[11:15]))
    except (OSError, ValueError):
        return 0
