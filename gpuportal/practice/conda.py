"""A program that installs conda-forge packages: `python conda.py PREFIX CACHE SPEC...`.

It runs apart from the portal because it needs an event loop of its own, and cannot be interrupted in mid-download.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def create(prefix: Path, cache: Path, specs: list[str]) -> None:
    gateway = Gateway(cache_dir=cache / "repodata")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no base class
        print(f"{type(error).__name__}: {error}", flush=True)
        status = 1
    # rattler's threads are still running, and must not meet an interpreter that is shutting down.
    os._exit(status)
