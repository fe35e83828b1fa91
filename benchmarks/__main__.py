"""Measure the speed targets on real schedulers, and exit 1 if one is missed. docs/speed.md has the figures."""

import argparse
import importlib
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.targets.row import Row

TARGETS = ("submit", "live", "finish", "tick", "sync", "pages", "big_job", "viewers")


def measure(name: str) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="gpuportal-benchmark-", ignore_cleanup_errors=True) as folder:
        rows: list[Row] = importlib.import_module(f"benchmarks.targets.{name}").measure(Path(folder))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(TARGETS)}")
    chosen = parser.parse_args().targets or TARGETS
    if unknown := [name for name in chosen if name not in TARGETS]:
        parser.error(f"There is no target {unknown[0]}. Choose from {', '.join(TARGETS)}.")
    print("| what | measured | beside | target | holds |\n| --- | --- | --- | --- | --- |", flush=True)
    missed = 0
    for name in chosen:
        # A process each, since some set Django up for a home of their own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for row in pool.submit(importlib.import_module("benchmarks.__main__").measure, name).result():
                cells = (row.what, row.measured, row.beside, row.target, "yes" if row.holds else "NO")
                print(f"| {' | '.join(cells)} |", flush=True)
                missed += not row.holds
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
