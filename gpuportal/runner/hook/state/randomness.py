"""The state that libraries keep for the whole process: their generators, and a few switches that a loop may flip."""

from __future__ import annotations

import sys
from typing import Any

_KERAS_3 = "keras.src.backend.common.global_state"
_KERAS_2 = ("keras.backend", "keras.src.backend", "tf_keras.src.backend")
_TF_CONTEXT = "tensorflow.python.eager.context"
_TF_GENERATORS = "tensorflow.python.ops.stateful_random_ops"


def _own(module: str, name: str) -> Any:
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def read_on_host() -> dict[str, Any]:
    """The part that a forked process can read."""
    state: dict[str, Any] = {}
    if _own("random", "getstate"):
        state["random"] = sys.modules["random"].getstate()
    if _own("numpy.random", "get_state"):
        name, key, *rest = sys.modules["numpy.random"].get_state()
        state["numpy.random"] = (name, key.tolist(), *rest)
    if _own("torch", "get_rng_state"):
        state["torch"] = bytes(sys.modules["torch"].get_rng_state().tolist())
    return state


def read() -> dict[str, Any]:
    """Plain values, which compare with `==`. Nothing is imported or initialised for the asking."""
    state = read_on_host()
    if "torch" in state and sys.modules["torch"].cuda.is_initialized():
        state["torch.cuda"] = [bytes(each.tolist()) for each in sys.modules["torch"].cuda.get_rng_state_all()]
    if _own(_TF_GENERATORS, "global_generator") is not None:
        state["tf.random.Generator"] = _own(_TF_GENERATORS, "global_generator").state.numpy().tolist()
    context = _own(_TF_CONTEXT, "_context")
    if getattr(context, "_seed", None) is not None:  # eager operations draw their seeds from this
        state["tf.random"] = (context._seed, context._rng.getstate())
    seeds = _KERAS_3 in sys.modules and sys.modules[_KERAS_3].get_global_attribute("global_seed_generator")
    if seeds:
        state["keras.random"] = seeds.state.numpy().tolist()
    for name in _KERAS_2:
        generator = getattr(_own(name, "_SEED_GENERATOR"), "generator", None)
        if generator:
            state["keras.backend"] = (name, generator.getstate())
    return state


def write(state: dict[str, Any]) -> dict[str, Any]:
    """Return the part that applies here: this node may have fewer GPUs."""
    import importlib
    import random

    state = dict(state)
    if "keras.random" in state:  # first, because making it draws from `random`
        seeds = importlib.import_module("keras.src.random.seed_generator").global_seed_generator()
        seeds.state.assign(importlib.import_module("numpy").array(state["keras.random"], seeds.state.dtype))
    if "keras.backend" in state:
        generator = importlib.import_module(state["keras.backend"][0])._SEED_GENERATOR.generator = random.Random()
        generator.setstate(state["keras.backend"][1])
    if "tf.random.Generator" in state:
        importlib.import_module(_TF_GENERATORS).get_global_generator().reset(state["tf.random.Generator"])
    if "tf.random" in state:
        context = importlib.import_module(_TF_CONTEXT).context()
        if context._seed != state["tf.random"][0]:
            context._set_global_seed(state["tf.random"][0])
        context._rng.setstate(state["tf.random"][1])
    if "torch" in state:
        torch = importlib.import_module("torch")
        torch.set_rng_state(torch.tensor(list(state["torch"]), dtype=torch.uint8, device="cpu"))
        devices = state.pop("torch.cuda", [])
        if devices and torch.cuda.is_available():
            torch.cuda.init()
            for device, each in enumerate(devices[: torch.cuda.device_count()]):
                torch.cuda.set_rng_state(torch.tensor(list(each), dtype=torch.uint8, device="cpu"), device)
            if len(devices) == torch.cuda.device_count():
                state["torch.cuda"] = devices
    if "numpy.random" in state:
        importlib.import_module("numpy.random").set_state(state["numpy.random"])
    if "random" in state:
        random.setstate(state["random"])
    return state


def read_switches() -> dict[str, Any]:
    if not _own("torch", "get_rng_state"):
        return {}
    torch = sys.modules["torch"]
    return {
        "gradients": torch.is_grad_enabled(),
        "dtype": torch.get_default_dtype(),
        "benchmark": torch.backends.cudnn.benchmark,
        "deterministic": torch.backends.cudnn.deterministic,
        "hooks": torch.utils.hooks.RemovableHandle.next_id,
    }


def write_switches(changed: dict[str, Any]) -> None:
    for name, value in changed.items():
        import torch

        if name == "gradients":
            torch.set_grad_enabled(value)
        elif name == "dtype":
            torch.set_default_dtype(value)
        elif name == "hooks":  # a later hook must not take the number of a restored one
            handle = torch.utils.hooks.RemovableHandle
            handle.next_id = max(handle.next_id, value)
        else:
            setattr(torch.backends.cudnn, name, value)
