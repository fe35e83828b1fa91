"""Which of a node's GPUs the scheduler has given to this job."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Mapping

from .smi import Device, NoAnswer, Smi

_ID = re.compile(r"(?:CUDA)?([0-9]+)|((?:GPU|MIG)-\S+)")
_UNASSIGNED = "10000"  # the index by which HTCondor hides all GPUs from a job that has none


@dataclass(frozen=True)
class Assignment:
    devices: list[Device]
    # Where those are only a guess: the job's GPUs are the ones among these on which its processes are seen.
    candidates: list[Device] | None = None


def find(smi: Smi, variables: Mapping[str, str], machine: Mapping[str, str]) -> Assignment:
    """`machine` is the slot's ad on HTCondor."""
    # The ad comes first, since an environment's setup may have changed the variable.
    claims = [machine.get("assignedgpus") or None, variables.get("CUDA_VISIBLE_DEVICES")]
    if claims[1] is None:
        claims.append(variables.get("SLURM_STEP_GPUS") or variables.get("SLURM_JOB_GPUS"))
    lists = [_ids(claim) for claim in claims if claim is not None]
    devices, is_whole = smi.devices(with_parts=any(each.startswith("MIG-") for ids in lists for each in ids))
    gpus = [device for device in devices if not device.part]
    if not lists:  # under a scheduler no GPU was asked for, but nothing may keep the script from using one
        return Assignment([], gpus) if machine or "SLURM_JOB_ID" in variables else Assignment(gpus)
    for ids in filter(None, lists):
        if not all(map(str.isdecimal, ids)):
            found = [device for each in ids for device in _named(each, devices)[:1]]
        elif is_whole and len(set(ids)) == len(gpus):  # a cgroup hides the others, and these are numbered anew
            return Assignment(gpus)
        else:
            found = [gpu for each in ids for gpu in gpus if gpu.index == int(each)]
            if found and len({gpu.name for gpu in gpus}) > 1 and variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
                return Assignment(found, gpus)  # CUDA counts from the fastest, and nvidia-smi along the bus
        if found:
            return Assignment(list(dict.fromkeys(found)))
    if any(lists):
        raise NoAnswer
    return Assignment([])


def _ids(claim: str) -> list[str]:
    """As CUDA reads them: up to the first that is no id, such as -1 or NoDevFiles."""
    ids = []
    for word in re.findall(r"[^,\s]+", claim):
        match = _ID.fullmatch(word)
        if not match or word == _UNASSIGNED:
            break
        ids.append(match[1] or match[2])
    return ids


def _named(wanted: str, devices: list[Device]) -> list[Device]:
    """A UUID may be cut short. Before driver 470, a MIG instance was MIG-GPU-UUID/INSTANCE/INSTANCE."""
    if wanted.isdecimal():
        return [device for device in devices if device.index == int(wanted)]
    found = [device for device in devices if (device.part or device.uuid).lower().startswith(wanted.lower())]
    if not found and wanted.startswith("MIG-GPU-"):
        return [replace(device, part=wanted) for device in _named(wanted[4:].partition("/")[0], devices)]
    return found
