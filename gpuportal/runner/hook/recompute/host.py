"""How much more of the host's memory this process can take before the kernel or the scheduler ends the job."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import Iterator

from ... import node, procfs
from .allowance import MB


def free_bytes(root: Path = Path("/")) -> int:
    """Zero if there is nothing to go by. Cached files count as free."""
    available = re.findall(r"^MemAvailable: +([0-9]+) kB", _read(root / "proc/meminfo"), re.MULTILINE)
    # Without cgroups, a scheduler looks at the job's size now and then.
    granted = (node.read_ad("_CONDOR_MACHINE_AD").get("memory", ""), os.environ.get("SLURM_MEM_PER_NODE", ""))
    held = procfs.resident_bytes(os.getpid())[0]
    rooms = [int(size) * MB - held for size in granted if size.isdecimal() and int(size)]
    return max(0, min([*rooms, *(1024 * int(size) for size in available), *_cgroup_rooms(root)], default=0))


def _cgroup_rooms(root: Path) -> Iterator[int]:
    """Of version 2 or 1. The limit may be that of any group above the process's own."""
    for controller, path in re.findall(r"^[0-9]+:(memory|):/(.*)", _read(root / "proc/self/cgroup"), re.MULTILINE):
        for group in (Path(path), *Path(path).parents):
            folder = root / "sys/fs/cgroup" / controller / group
            limit = _read(folder / ("memory.limit_in_bytes" if controller else "memory.max")).strip()
            if limit.isdecimal():
                kinds = "total_rss|total_shmem" if controller else "anon|shmem"
                held = re.findall(rf"^(?:{kinds}) ([0-9]+)", _read(folder / "memory.stat"), re.MULTILINE)
                yield int(limit) - sum(map(int, held))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8", "replace")
    return ""
