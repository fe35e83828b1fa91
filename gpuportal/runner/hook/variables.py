"""Find, read and assign the variables that training changes."""

from __future__ import annotations

import sys
from typing import Any, Iterator, Mapping

import numpy as np

WEIGHTS = "weights"


def groups(model: Any) -> dict[str, list[Any]]:
    """Variables by group, each group in an order that is the same whenever the script builds this model.

    The names of layers and variables are not used: Keras numbers them by how many the process has made.
    """
    weights = list(model.weights)
    found = {WEIGHTS: weights}
    known = {id(variable) for variable in weights}
    tf_variable = getattr(sys.modules.get("tensorflow"), "Variable", ())
    loose = list(model.variables)
    for index, layer in enumerate(model._flatten_layers()):
        # A model with its own train_step, such as a GAN, keeps its optimizers in attributes of any name.
        for name, value in _attributes(layer):
            if _is_optimizer(value) and id(value) not in known:
                known.add(id(value))
                owner = f" of layer {index}" if index else ""
                variables = value.variables() if callable(value.variables) else value.variables
                found[f"variables of {name}{owner} ({type(value).__name__})"] = [*variables, *_legacy_rate(value)]
            elif isinstance(value, tf_variable) and not name.startswith("_"):
                loose.append(value)
    found["seed states and loose variables"] = [variable for variable in loose if id(variable) not in known]
    return found


def layout(variables: dict[str, list[Any]]) -> dict[str, list[list[int]]]:
    return {name: [[int(size) for size in member.shape] for member in group] for name, group in variables.items()}


def difference(saved: dict[str, list[list[int]]], current: dict[str, list[list[int]]]) -> str | None:
    """Say how two layouts differ, if they do."""
    for name in {**saved, **current}:
        then, now = saved.get(name, []), current.get(name, [])
        if len(then) != len(now):
            return f"it holds {len(then)} {name}, and the model has {len(now)}"
        for number, (old, new) in enumerate(zip(then, now), 1):
            if old != new:
                return f"number {number} of its {name} has shape {tuple(old)}, and the model's has {tuple(new)}"
    return None


def read(group: list[Any]) -> list[Any]:
    return [np.asarray(variable.numpy()) for variable in group]


def assign(group: list[Any], values: list[Any]) -> None:
    for variable, value in zip(group, values):
        variable.assign(value)


def shared_seed_state() -> list[Any]:
    """The state behind unseeded `keras.random` calls. Asking Keras for it would create it, drawing a number."""
    state = sys.modules.get("keras.src.backend.common.global_state")
    generator = state.get_global_attribute("global_seed_generator") if state else None
    return [generator.state] if generator else []


def _attributes(layer: Any) -> Iterator[tuple[str, Any]]:
    """A layer's attributes, and the items of its public lists and dicts."""
    for name, value in sorted(vars(layer).items()):
        yield name, value
        if not name.startswith("_") and isinstance(value, (list, tuple, Mapping)):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            yield from ((f"{name}[{key}]", item) for key, item in items)


def _is_optimizer(value: Any) -> bool:
    return any(base.__name__ in ("BaseOptimizer", "_BaseOptimizer", "OptimizerV2") for base in type(value).__mro__)


def _legacy_rate(optimizer: Any) -> list[Any]:
    """Keras 2 does not list the learning rate among an optimizer's variables."""
    if any(base.__name__ == "BaseOptimizer" for base in type(optimizer).__mro__):
        return []
    rate = getattr(optimizer, "_learning_rate", None)
    rate = optimizer.learning_rate if rate is None else rate
    return [rate] if hasattr(rate, "assign") else []
