"""Count the GPUs of HTCondor's slots, by pool."""

import shlex
from collections.abc import Sequence

from gpuportal.schedulers.census import number
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.values import PoolQuery, PoolUsage

# A slot names a model by itself only if all its GPUs are alike, and lists only those that are free.
MODELS_COMMAND = shlex.join(
    [
        *("condor_status", "-constraint", "TotalSlotGPUs > 0 || GPUs > 0", "-autoformat:n"),
        *("GPUs_DeviceName ?: CUDADeviceName", 'join("|", evalInEachContext(DeviceName, AvailableGPUs))'),
    ]
)


def command(pools: Sequence[PoolQuery]) -> str:
    """One line for each slot, with a column for each pool's constraint.

    A dynamic slot is a part of a partitionable one, whose `GPUs` are those that it has not given out.
    """
    columns = ["State", "PartitionableSlot =?= true", "TotalSlotGPUs", "GPUs"]
    columns += [f"({' '.join(pool.constraint.split()) or 'true'}) =?= true" for pool in pools]
    wanted = "DynamicSlot =!= true && (TotalSlotGPUs > 0 || GPUs > 0)"
    return shlex.join(["condor_status", "-constraint", wanted, "-autoformat", *columns])


def parse(text: str, pools: Sequence[PoolQuery]) -> list[PoolUsage]:
    gpus, in_use, free = ([0] * len(pools) for _ in range(3))
    for words in filter(None, map(str.split, text.splitlines())):
        if len(words) != 4 + len(pools):
            raise Unreachable(f"condor_status printed a line that is not a slot: {printable(' '.join(words))}")
        state, partitionable, in_all, left, *matches = words
        if partitionable == "true":
            total = max(number(in_all), number(left))
            busy = total - number(left)
        else:
            total = number(left)
            busy = total if state in ("Claimed", "Preempting") else 0
        members = [index for index, match in enumerate(matches) if match == "true"]
        for index in members:
            gpus[index] += total
            in_use[index] += busy if index == members[0] else 0
            free[index] += 0 if state in ("Owner", "Drained") else total - busy
    return [PoolUsage(pool.name, *counts) for pool, *counts in zip(pools, gpus, in_use, free, strict=True)]
