"""Find, read and assign the variables that training changes."""

from __future__ import annotations

import sys
from typing import Any, Iterator, Mapping

import numpy as np

WEIGHTS = "weights"
LOOSE = "seed states and loose variables"


def groups(model: Any) -> dict[str, list[Any]]:
    """Variables by group, each group in an order that is the same whenever the script builds this model.

    The names of layers and variables are not used: Keras numbers them by how many the process has made.
    """
    weights = list(model.weights)
    found = {WEIGHTS: weights}
    for name, optimizer in optimizers(model).items():
        own = optimizer.variables() if callable(optimizer.variables) else optimizer.variables
        found[name] = [*own, *_legacy_rate(optimizer)]
    tf_variable = getattr(sys.modules.get("tensorflow"), "Variable", ())
    loose = list(model.variables)
    for layer in model._flatten_layers():
        loose += [value for name, value in _attributes(layer) if isinstance(value, tf_variable) and name[0] != "_"]
    known = {id(variable) for variable in weights}
    found[LOOSE] = [variable for variable in loose if id(variable) not in known]
    return found


def optimizers(model: Any) -> dict[str, Any]:
    """By the name of their group. A model with its own train_step, such as a GAN, keeps them in any attribute."""
    found: dict[str, Any] = {}
    for index, layer in enumerate(model._flatten_layers()):
        for name, value in _attributes(layer):
            if _is_optimizer(value) and not any(value is known for known in found.values()):
                owner = f" of layer {index}" if index else ""
                found[f"variables of {name}{owner} ({type(value).__name__})"] = value
    return found


def rate_variable(optimizer: Any) -> Any:
    """None if the learning rate follows a schedule."""
    return _own_rate(getattr(optimizer, "inner_optimizer", optimizer))


def _own_rate(optimizer: Any) -> Any:
    rate = getattr(optimizer, "_learning_rate", None)
    rate = optimizer.learning_rate if rate is None else rate
    return rate if hasattr(rate, "assign") else None


def names(group: list[Any]) -> list[str]:
    return [str(getattr(variable, "path", None) or variable.name) for variable in group]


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


def weights_difference(shapes: list[list[int]], saved_names: list[str], model: Any) -> str | None:
    """Say in which layer saved weights first differ from a model's, if they do. Old checkpoints have no names."""
    weights = list(model.weights)
    current, current_names = layout({WEIGHTS: weights})[WEIGHTS], names(weights)
    counts = f"it holds {len(shapes)} weights, and the model has {len(current)}"
    for then, now, name in zip(shapes, current, current_names):
        if then != now:
            text = f"its weight for {name} has shape {tuple(then)}, and the model's has {tuple(now)}"
            return text if len(shapes) == len(current) else f"{text}; {counts}"
    if len(current) > len(shapes):
        return f"{counts}: it has nothing for {current_names[len(shapes)]}"
    if len(shapes) > len(current):
        extra = saved_names[len(current)] if saved_names else "weight"
        return f"{counts}: the model lacks its {extra} of shape {tuple(shapes[len(current)])}"
    return None


def read(group: list[Any]) -> list[Any]:
    """Copies, which training cannot change."""
    arrays = (np.asarray(variable.numpy()) for variable in group)
    return [array if array.flags.owndata else array.copy() for array in arrays]


def assign(group: list[Any], values: list[Any]) -> None:
    for variable, value in zip(group, values):
        variable.assign(value)


def restore(group: list[Any], values: list[Any], name: str) -> None:
    assign(group, values)
    for variable, value in zip(group, values):
        if not is_per_replica(variable):  # whose value is a sum or mean of the replicas', and so is rounded
            verify(read([variable]), [value], name)


def verify(found: list[Any], wanted: list[Any], name: str) -> None:
    for now, then in zip(found, wanted):
        if now.tobytes() != np.asarray(then, now.dtype).tobytes():
            raise ValueError(f"one of {name} reads back with another value than it was given")


def native(variable: Any) -> Any:
    """The backend's variable inside one of Keras 3's."""
    return getattr(variable, "_value", variable) if hasattr(variable, "path") else variable


def is_per_replica(variable: Any) -> bool:
    variable = native(variable)
    is_on_read = getattr(getattr(variable, "synchronization", None), "name", "") == "ON_READ"
    replicas = getattr(getattr(variable, "distribute_strategy", None), "num_replicas_in_sync", 1)  # on all workers
    return is_on_read and max(replicas, len(getattr(variable, "values", ()))) > 1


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
    rate = _own_rate(optimizer)
    return [] if rate is None else [rate]
