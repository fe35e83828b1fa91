"""A real portal for a benchmark, on SQLite or, with BENCHMARK_DATABASE=postgresql, on PostgreSQL."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests import databases
from tests.stack.harness import ROOT, Portal

_INSIDE = """
import django, json, sys
django.setup()
from benchmarks.targets import inside
print(json.dumps(getattr(inside, sys.argv[1])(*json.loads(sys.argv[2]))))
"""


def database() -> str:
    names = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}
    if (chosen := os.environ.get("BENCHMARK_DATABASE") or "sqlite") not in names:
        raise SystemExit(f"BENCHMARK_DATABASE must be sqlite or postgresql, not {chosen!r}.")
    return names[chosen]


@contextlib.contextmanager
def portal_in(folder: Path) -> Iterator[Portal]:
    """Not started yet."""
    folder.mkdir(parents=True, exist_ok=True)
    with databases.running() if database() == "PostgreSQL" else contextlib.nullcontext("") as url:
        portal = Portal(folder, GPUPORTAL_DATABASE_URL=url)
        try:
            yield portal
        finally:
            portal.stop()


def inside(portal: Portal, function: str, *arguments: object) -> Any:
    """Call a function of the module `inside`, in a process that has this portal's settings."""
    environment = {**portal.environment, "DJANGO_SETTINGS_MODULE": "portal.settings"}
    command = [sys.executable, "-c", _INSIDE, function, json.dumps(arguments)]
    ran = subprocess.run(command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(ran.stdout.splitlines()[-1])


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms"
