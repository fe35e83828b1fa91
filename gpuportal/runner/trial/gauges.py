"""What /proc shows of the script's processes: their memory, their work, and whether they have opened a GPU."""

from __future__ import annotations

import os
import time
from typing import Sequence

from .. import procfs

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
        held = {pid: procfs.resident_bytes(pid) for pid in pids}
        shares = sum(procfs.share_bytes(pid, now) for pid, (now, _) in held.items())
        self.peak_bytes = max([self.peak_bytes, shares, *(peak for _, peak in held.values())])
        if pids and not self.opened_gpu:
            opened = [procfs.has_gpu(pid) for pid in pids]
            self.opened_gpu = True if any(opened) else self.opened_gpu if None in opened else False
        ticks = {pid: sum(procfs.cpu_ticks(pid) or ()) for pid in pids}
        used = sum(max(0, count - self._ticks.get(pid, 0)) for pid, count in ticks.items())
        if used / os.sysconf("SC_CLK_TCK") > BUSY_SHARE * (began - self._looked):
            self.busy_at = began
        self._ticks, self._looked = ticks, began
        # Adding up a large process's pages takes a while, and must not slow the training that is being timed.
        self._next_look = began + max(LOOK_SECONDS, min(20 * (time.monotonic() - began), 5))
