"""The `gpus` of a sample."""

from __future__ import annotations

import os
import shutil
from typing import Any

from .. import node
from . import assignment, tenants
from .smi import PROGRAM, Client, Device, NoAnswer, Smi

PATIENCE_SECONDS = 20.0  # a node without persistence mode wakes each of its GPUs for every call
# A process that comes or goes changes its GPU's memory, so otherwise their list is asked for only this seldom.
MOST_SAMPLES_A_LIST = 6


class Gpus:
    def __init__(self) -> None:
        self._smi = Smi(PATIENCE_SECONDS)
        self._tenants = tenants.Tenants(tenants.is_contained())
        self._assignment: assignment.Assignment | None = None
        self._memory: list[int | None] = []
        self._list_age = 0
        self._list_hangs = False  # each try then holds up the readings, so it is made seldom

    def look(self, family: list[int]) -> list[dict[str, Any]] | None:
        try:
            return self._look(family) if shutil.which(PROGRAM) else None
        except NoAnswer:
            self._memory = []
            return None

    def close(self) -> None:
        self._smi.close()

    def _look(self, family: list[int]) -> list[dict[str, Any]] | None:
        if self._assignment is None:
            self._assignment = assignment.find(self._smi, os.environ, node.read_ad("_CONDOR_MACHINE_AD"))
        given = self._assignment
        devices = given.candidates or given.devices
        uuids = list(dict.fromkeys(device.uuid for device in devices))
        if not uuids:
            return []
        readings = self._smi.readings(uuids)
        memory = [readings[uuid]["memory_mb"] for uuid in uuids]
        answering = [uuid for uuid in uuids if any(value is not None for value in readings[uuid].values())]
        self._list_age += 1
        if (memory != self._memory and not self._list_hangs) or self._list_age >= MOST_SAMPLES_A_LIST:
            self._tenants.look(lambda: self._clients(answering or uuids), family)
            self._memory, self._list_age = memory, 0
        found = [self._describe(device, readings[device.uuid], device.uuid in answering) for device in devices]
        if not given.candidates:
            return found
        return [gpu for gpu in found if gpu["ours"]] or (None if given.devices else [])

    def _clients(self, uuids: list[str]) -> list[Client] | None:
        self._list_hangs = False
        try:
            return self._smi.clients(uuids)
        except NoAnswer:
            self._list_hangs = True
            return None

    def _describe(self, device: Device, reading: dict[str, Any], answers: bool) -> dict[str, Any]:
        ours, foreign = self._tenants.on(device.uuid, reading["memory_mb"])
        if device.part:  # these are the whole GPU's, whose other instances have their own memory and cores
            reading = {**reading, **dict.fromkeys(("utilisation", "memory_mb", "total_mb"))}
        if device.part or not answers:
            ours, foreign = ours or None, None
        identity = {"index": device.index, "uuid": device.part or device.uuid, "name": device.name}
        return {**identity, **reading, "ours": ours, "foreign": foreign}
