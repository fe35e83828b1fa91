"""Describe the node and the environment that a start runs in."""

from __future__ import annotations

import os
import platform
import re
import socket
import sys
from pathlib import Path
from typing import Any

from .telemetry import assignment
from .telemetry.smi import NoAnswer, Smi

NVIDIA_SMI_SECONDS = 5


def describe() -> dict[str, Any]:
    """The fields of the journal's `start` event."""
    machine = read_ad("_CONDOR_MACHINE_AD")
    return {
        "node": full_name(),
        "pool": machine.get("poolname") or os.environ.get("SLURM_JOB_PARTITION"),
        "gpus": _assigned_gpus(machine) or _visible_gpus(machine),
        "python": platform.python_version(),
    }


def full_name() -> str:
    """As the journal has it."""
    return read_ad("_CONDOR_MACHINE_AD").get("machine") or name()


def name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def read_ad(variable: str) -> dict[str, str]:
    """Read the ClassAd file that a variable names: lower-case attributes to their text, without quotes."""
    try:
        lines = Path(os.environ[variable]).read_text("utf-8", "replace").splitlines()
    except (KeyError, OSError):
        return {}
    pairs = (line.partition("=") for line in lines)
    return {name.strip().lower(): value.strip().strip('"') for name, _, value in pairs}


def packages() -> dict[str, str]:
    """Name to version, from metadata files: Python 3.7 has no importlib.metadata."""
    found: dict[str, str] = {}
    for entry in sys.path:
        try:
            records = sorted(Path(entry).glob("*.*-info"))
        except OSError:
            continue
        for record in records:
            header = _metadata_header(record)
            if "Name" in header and "Version" in header:
                found.setdefault(header["Name"], header["Version"])  # the first on the path is the one imported
    return found


def _metadata_header(record: Path) -> dict[str, str]:
    for path in (record / "METADATA", record / "PKG-INFO", record):
        try:
            with path.open(encoding="utf-8", errors="replace") as metadata:
                return dict(reversed(re.findall(r"^(Name|Version): *(\S+)", metadata.read(4096), re.MULTILINE)))
        except OSError:
            continue
    return {}


def _assigned_gpus(machine: dict[str, str]) -> list[str]:
    names = []
    for gpu in re.findall(r"[^,\s]+", machine.get("assignedgpus", "").lower()):
        key = gpu.replace("-", "_")
        nested = re.search(r'\bDeviceName\s*=\s*"([^"]*)"', machine.get(f"gpus_{key}", ""))
        # Older HTCondor has flat attributes: one for each GPU, or one for all where they are alike.
        flat = machine.get(f"{key}devicename") or machine.get("gpus_devicename") or machine.get("cudadevicename")
        names.append(nested.group(1) if nested else flat)
    return [name for name in names if name]


def _visible_gpus(machine: dict[str, str]) -> list[str]:
    try:
        given = assignment.find(Smi(NVIDIA_SMI_SECONDS), os.environ, machine)
    except NoAnswer:
        return []
    return [device.name for device in given.devices if device.name]
