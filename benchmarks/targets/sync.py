"""Syncing a 1 GB checkpoint: from when the portal hears of it until it is verified, on disk and offered.

Each is followed by `scp` of the same file. Meanwhile a second job of the account prints the time, and its log is read.
"""

import contextlib
import shutil
import sqlite3
import statistics
import time
from pathlib import Path

import psutil

from benchmarks.targets import rig
from benchmarks.targets.row import Row
from tests.stack.harness import Api, Portal

ROUNDS, BYTES = 5, 1 << 30
SAVER = f"""
import os, time, numpy
from gpuportal import epochs
weights = numpy.random.default_rng(0).integers(0, 2**62, {BYTES // 8})
for epoch in epochs({ROUNDS + 1}, weights=weights):
    while not os.path.exists(f"{rig.SHARED}/go-{{epoch}}"):
        time.sleep(0.1)
    weights += 1
"""
CLOCK = "import time\nwhile True:\n    print(time.time(), flush=True)\n    time.sleep(0.1)\n"


def synced(portal: Portal, api: Api, clock: int, epoch: int) -> tuple[float, int, float]:
    """Its seconds, the worker's most memory, and the oldest that the other job's last line got."""
    worker = psutil.Process(portal.part("worker").pid)
    memory, lag, next_look = 0, 0.0, 0.0
    with contextlib.closing(sqlite3.connect(portal.home / "portal.sqlite3")) as database:

        def stage() -> str:
            nonlocal memory, lag, next_look
            row = database.execute("SELECT stage FROM jobs_artifact WHERE epoch = ?", [epoch + 1]).fetchall()
            if time.monotonic() > next_look:
                next_look, last = time.monotonic() + 0.25, float(api.log(clock).split()[-1])
                if row:
                    memory, lag = max(memory, worker.memory_info().rss), max(lag, time.time() - last)
            return str(row[0][0]) if row else ""

        (portal.data / f"go-{epoch}").touch()
        rig.until(stage, 0.01)
        began = time.perf_counter()
        rig.until(lambda: stage() == "ready", 0.02)
        return time.perf_counter() - began, memory, lag


def copied(portal: Portal, epoch: int) -> float:
    files = portal.data.glob(f"jobs/*/checkpoints/{epoch + 1:06d}-*/**/*")
    largest = max(files, key=lambda file: file.stat().st_size)
    assert largest.stat().st_size >= BYTES
    (target := portal.folder / "copy").mkdir()
    began = time.perf_counter()
    rig.scp(portal, f"{rig.LOGIN}:{rig.SHARED}/{largest.relative_to(portal.data)}", target)
    took = time.perf_counter() - began
    shutil.rmtree(target)
    return took


def measure(folder: Path) -> list[Row]:
    with rig.started(folder) as portal:
        api = portal.client("admin")
        clock = api.submit("practice-slurm", CLOCK)
        saver = api.submit("practice-slurm", SAVER, memory_mb=8192, keep_checkpoints=2)
        api.wait_for_output(clock, ".")
        api.wait(saver, "running")
        idle = psutil.Process(portal.part("worker").pid).memory_info().rss
        rounds = [(*synced(portal, api, clock, epoch), copied(portal, epoch)) for epoch in range(ROUNDS)]
    times, memories, lags, baselines = zip(*rounds, strict=True)
    ours, theirs = (BYTES / 2**20 / statistics.median(each) for each in (times, baselines))
    grown, before = (max(memories) - idle) / 2**20, idle / 2**20
    return [
        Row("Syncing a 1 GB checkpoint", f"{ours:.0f} MB/s", f"`scp` {theirs:.0f} MB/s", "0.8", ours >= 0.8 * theirs),
        Row("The worker's memory meanwhile", f"{grown:.0f} MB more", f"{before:.0f} MB before", "100 MB", grown < 100),
        Row("Another job's log meanwhile", f"at most {max(lags):.1f} s behind", "", "still live (2 s)", max(lags) <= 2),
    ]
