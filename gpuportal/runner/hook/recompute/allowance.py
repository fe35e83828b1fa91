"""How many bytes a train step may use on one device."""

from __future__ import annotations

import functools
import importlib
import math
import sys

from ..tf_graphs import internal

MB = 1 << 20
AUTO_SHARE = 0.8  # the rest is for cuDNN's workspaces and the gaps between tensors


def megabytes(size: float) -> str:
    return f"{size / MB:,.0f} MB" if size >= 10 * MB else f"{size / MB:.2g} MB"


def allowance(budget: int | str, own_variables: int) -> tuple[float, str]:
    """The bytes, which are infinite if there is nothing to go by, and the words for them."""
    if budget != "auto":
        return float(budget) * MB, f"Memory budget of {int(budget):,} MB"
    tf = sys.modules["tensorflow"]
    if not tf.config.list_logical_devices("GPU"):
        return math.inf, "Automatic memory budget, with no limit since TensorFlow sees no GPU"
    try:
        limits = _gpu_limits()
        # TensorFlow has taken nearly all that was free, so the driver's own figure says nothing.
        used = {name: tf.config.experimental.get_memory_info(name)["current"] for name in limits}
        free = min(limits[name] - max(0, used[name] - own_variables) for name in limits)
    except Exception:
        return math.inf, "Automatic memory budget, with no limit since the GPU's memory could not be read"
    size = free * AUTO_SHARE
    return size, f"Automatic memory budget of {megabytes(size)} ({AUTO_SHARE:.0%} of the GPU's free {megabytes(free)})"


@functools.lru_cache(maxsize=1)
def _gpu_limits() -> dict[str, int]:
    """With the script's own configuration, so that it opens no GPU that the script has hidden."""
    device_lib = importlib.import_module("tensorflow.python.client.device_lib")
    devices = device_lib.list_local_devices(internal("eager.context").context().config)
    gpus = [each for each in devices if each.device_type == "GPU" and each.memory_limit]
    return {each.name.rpartition("device:")[2]: int(each.memory_limit) for each in gpus}
