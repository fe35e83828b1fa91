"""Reading the GPUPORTAL_ variables."""

import math
import os


def text(name: str) -> str:
    return os.environ.get(f"GPUPORTAL_{name}", "").strip()


def switch(name: str) -> bool:
    said = text(name)
    if said.lower() not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise SystemExit(f"GPUPORTAL_{name} must be 1 or 0, not {said!r}.")
    return said.lower() in ("1", "true", "yes", "on")


def number(name: str, default: float) -> float:
    said = text(name)
    try:
        value = float(said or default)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise SystemExit(f"GPUPORTAL_{name} must be a number above 0, not {said!r}.")
    return value


def megabytes(name: str, default: float) -> int:
    return int(number(name, default) * 2**20)
