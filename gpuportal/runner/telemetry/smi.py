"""Ask nvidia-smi, one call at a time, and read its answers. Whatever it does not know is None."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from typing import Any

from .. import family

PROGRAM = "nvidia-smi"
_FORMAT = "--format=csv,noheader,nounits"
_NUMBERS = {
    "utilisation": "utilization.gpu",
    "memory_mb": "memory.used",
    "total_mb": "memory.total",
    "clock_mhz": "clocks.sm",
    "max_clock_mhz": "clocks.max.sm",
}
_REASONS, _NEWER_REASONS = "clocks_throttle_reasons.active", "clocks_event_reasons.active"
# From nvml.h. Heat and the supply's power brake each set the general bit for a hardware slowdown too.
_POWER_CAP, _SLOWDOWN, _SOFT_THERMAL, _HARD_THERMAL, _POWER_BRAKE = 0x4, 0x8, 0x20, 0x40, 0x80
_REJECTED = re.compile(r'Field "([^"]+)" is not a valid field')
_DEVICE = re.compile(r"^ *([0-9]+), *(GPU-[^,\s]+), *(.*?) *$", re.MULTILINE)
_LISTED = re.compile(
    r"^(?:GPU ([0-9]+): (.*) \(UUID: (GPU-\S+)\)| +MIG (\S+) .*\(UUID: (MIG-\S+)\))",
    re.MULTILINE,
)
_CLIENT = re.compile(r"^ *(GPU-[^,\s]+|MIG-[^,\s]+), *([^,\n]*), *([^,\n]*), *(.*?) *$", re.MULTILINE)


class NoAnswer(Exception):
    """nvidia-smi is missing, hangs or has failed."""


@dataclass(frozen=True)
class Device:
    index: int
    uuid: str
    name: str | None
    part: str | None = None  # the id of a MIG instance of it


@dataclass(frozen=True)
class Client:
    """A process that computes on a GPU."""

    uuid: str
    pid: int | None
    memory_mb: int | None
    command: str | None


class Smi:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._fields = {**_NUMBERS, "throttle": _REASONS}
        self._last: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def devices(self, with_parts: bool) -> tuple[list[Device], bool]:
        """All that this process may use, and whether none is missing."""
        code, text = self._ask("--query-gpu=index,uuid,name", _FORMAT)
        found = [Device(int(index), uuid, _text(name)) for index, uuid, name in _DEVICE.findall(text)]
        if "No devices were found" in text:
            return [], True
        is_whole = code == 0 and "Unable to determine" not in text
        if with_parts or not is_whole:  # one lost GPU can fail a query for all, but not the list
            found = _listed(self._ask("-L")[1]) or found
        if not found:
            raise NoAnswer
        return found, is_whole

    def readings(self, uuids: list[str]) -> dict[str, dict[str, Any]]:
        found = self._readings(uuids)
        if len(uuids) > 1:
            for uuid in uuids:
                if uuid not in found:
                    found.update(self._readings([uuid]))
        if not any(uuid in found for uuid in uuids):
            raise NoAnswer
        return {uuid: found.get(uuid) or dict.fromkeys([*_NUMBERS, "throttle"]) for uuid in uuids}

    def clients(self, uuids: list[str]) -> list[Client] | None:
        fields = "gpu_uuid,pid,used_memory,process_name"  # the name last, as it may hold commas
        code, text = self._ask(f"--query-compute-apps={fields}", _FORMAT, f"--id={','.join(uuids)}")
        rows = _CLIENT.findall(text)
        if code or (not rows and text.strip() and "No running" not in text):
            return None
        return [Client(uuid, _number(pid), _number(memory), _text(name)) for uuid, pid, memory, name in rows]

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _readings(self, uuids: list[str]) -> dict[str, dict[str, Any]]:
        while True:
            query = ",".join(["uuid", *self._fields.values()])
            _, text = self._ask(f"--query-gpu={query}", _FORMAT, f"--id={','.join(uuids)}")
            rejected = [key for key, field in self._fields.items() if field in _REJECTED.findall(text)]
            if not rejected:
                break
            if self._fields.pop(rejected[0]) == _REASONS:
                self._fields["throttle"] = _NEWER_REASONS
        found = {}
        for line in text.splitlines():
            uuid, *cells = (cell.strip() for cell in line.split(","))
            if uuid in uuids and len(cells) == len(self._fields):
                row = dict(zip(self._fields, cells))
                reading: dict[str, Any] = {key: _number(row.get(key, "")) for key in _NUMBERS}
                if (reading["utilisation"] or 0) > 100:
                    reading["utilisation"] = None
                found[uuid] = {**reading, "throttle": _throttle(row.get("throttle", ""))}
        return found

    def _ask(self, *arguments: str) -> tuple[int, str]:
        if self._is_closed or family.has_errand():  # on a hung driver, the last one cannot even be killed
            raise NoAnswer
        try:
            process = self._last = family.start_errand([PROGRAM, *arguments])
        except OSError:
            raise NoAnswer from None
        try:
            output, _ = process.communicate(timeout=0 if self._is_closed else self._patience)
        except subprocess.TimeoutExpired:
            self._kill()
            raise NoAnswer from None
        finally:
            self._last = None
            family.has_errand()  # forgets its id, which another process may get
        return process.returncode, output.decode(errors="replace")

    def _kill(self) -> None:
        process = self._last
        if process:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)


def _listed(text: str) -> list[Device]:
    found: list[Device] = []
    whole = None
    for index, name, uuid, profile, part in _LISTED.findall(text):
        if uuid:
            whole = Device(int(index), uuid, _text(name))
            found.append(whole)
        elif whole:
            found.append(Device(whole.index, whole.uuid, f"{whole.name} MIG {profile}", part))
    return found


def _text(cell: str) -> str | None:
    """Its excuses are in brackets: [N/A], [Not Supported], [Unknown Error], [GPU is lost] and more."""
    return None if cell in ("", "N/A", "-") or cell.startswith("[") else cell


def _number(cell: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})(\.[0-9]*)? *(%|MiB|MHz)?", cell.strip())
    return int(match[1]) if match else None


def _throttle(cell: str) -> list[str] | None:
    if not re.fullmatch("0x[0-9A-Fa-f]+", cell):
        return None
    bits = int(cell, 16)
    reasons = {
        "thermal": bits & (_SOFT_THERMAL | _HARD_THERMAL),
        "power": bits & _POWER_CAP,
        "hardware": bits & _POWER_BRAKE or (bits & _SLOWDOWN and not bits & _HARD_THERMAL),
    }
    return [reason for reason, is_active in reasons.items() if is_active]
