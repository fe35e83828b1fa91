"""Compares the wall time of the whole runner, with a checkpoint every 5 epochs, to that of plain Python.

From the checkout's root, on an idle machine: .venv/bin/python -m benchmarks.overhead
"""

import argparse
import contextlib
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.runner.harness import QUIET_TENSORFLOW, Job

SCRIPTS = {name: Path(__file__).with_name(f"train_{name}.py") for name in ("keras", "torch")}
INTERVAL = 5
# The scripts' batch size, and their wait after each step. A shared machine's speed drifts by more than the runner
# costs, and a wait does not drift.
PACES = {"waiting": ["4", "0.08"], "computing": ["64", "0"]}


def time_plainly(script: Path, epochs: int, pace: str) -> tuple[float, str]:
    """The seconds that it took, and its output."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, script, str(epochs), *PACES[pace]],
            cwd=folder,
            env={**os.environ, **QUIET_TENSORFLOW},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{script.name} failed:\n{done.stderr}")
    return seconds, done.stdout


def time_in_runner(script: Path, epochs: int, pace: str) -> tuple[float, list[int]]:
    """The seconds that it took, and the size of each checkpoint."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder), script, arguments=[str(epochs), *PACES[pace]], checkpoint_epochs=INTERVAL)
        with contextlib.closing(job):
            began = time.perf_counter()
            start = job.start()
            status = start.process.wait()
            seconds = time.perf_counter() - began
        if status:
            sys.exit(f"{script.name} failed under the runner:\n{start.story}")
        # A runner that had given up on the script would look fast.
        if missing := set(range(INTERVAL, epochs, INTERVAL)) - set(start.positions("checkpoint")):
            sys.exit(f"The runner stored no checkpoint of {script.name} at epochs {sorted(missing)}:\n{start.story}")
        return seconds, [event["size"] for event in start.events("checkpoint")]


def count_epochs(script: Path, seconds: float, pace: str) -> int:
    """How many epochs take that long here. The trial also brings the framework's files into the page cache."""
    _, output = time_plainly(script, INTERVAL, pace)
    fastest = min(map(float, re.findall(r"took ([\d.]+) s", output)))
    return INTERVAL * max(2, math.ceil(seconds / fastest / INTERVAL))


def compare(framework: str, pace: str, seconds: float, repeats: int) -> None:
    script = SCRIPTS[framework]
    epochs = count_epochs(script, seconds, pace)
    print(f"{framework}, {pace}: {epochs} epochs", flush=True)
    plain, runner = [], []
    for repeat in range(repeats):
        # Each goes first in turn, so that a machine that drifts favours neither.
        for in_runner in (True, False) if repeat % 2 else (False, True):
            if in_runner:
                taken, sizes = time_in_runner(script, epochs, pace)
                runner.append(taken)
                stored = f"{len(sizes)} checkpoints of up to {max(sizes) / 1e6:.1f} MB"
                print(f"  runner {taken:7.2f} s, {stored}", flush=True)
            else:
                plain.append(time_plainly(script, epochs, pace)[0])
                print(f"  plain  {plain[-1]:7.2f} s", flush=True)
    under, without = statistics.median(runner), statistics.median(plain)
    print(f"  medians: runner {under:.2f} s, plain {without:.2f} s, ratio {under / without:.3f}", flush=True)
    ratios = [one / other for one, other in zip(runner, plain, strict=True)]
    print(f"  the pairs' ratios: {min(ratios):.3f} to {max(ratios):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--framework", choices=SCRIPTS, help="only this one (default: both)")
    parser.add_argument("--pace", choices=PACES, default="waiting", help="how steps pass their time (default: waiting)")
    parser.add_argument("--repeats", type=int, default=3, help="pairs of runs (default: 3)")
    parser.add_argument("--seconds", type=float, default=65, help="the least time to train for (default: 65)")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    for framework in [options.framework] if options.framework else SCRIPTS:
        compare(framework, options.pace, options.seconds, options.repeats)


if __name__ == "__main__":
    main()
