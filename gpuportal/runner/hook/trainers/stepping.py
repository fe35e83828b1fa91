"""What the `load_state_dict` of an optimizer or a scheduler refuses, or gets wrong."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch


def grouping(optimizer: Any, model: Any) -> list[list[str | None]]:
    """The names of each group's parameters."""
    names = {id(each): name for name, each in model.named_parameters()}
    return [[names.get(id(each)) for each in group["params"]] for group in optimizer.param_groups]


def regroup(optimizer: Any, model: Any, saved: list[list[str | None]]) -> None:
    """Add the parameters that the script had thawed since. Their settings come with the optimizer's state."""
    parameters = dict(model.named_parameters())
    if saved != grouping(optimizer, model) and all(name in parameters for names in saved for name in names):
        optimizer.param_groups[:] = [
            {**optimizer.defaults, "params": [parameters[name] for name in names]} for names in saved
        ]


def keep_precision(optimizer: Any, saved: dict[str, Any]) -> None:
    """Loading has cast the state to its parameter's type, but Adafactor keeps float32 for weights in bfloat16."""
    for group, saved_group in zip(optimizer.param_groups, saved.get("param_groups", ())):
        for parameter, number in zip(group["params"], saved_group["params"]):
            state, saved_state = optimizer.state.get(parameter), saved.get("state", {}).get(number)
            if isinstance(state, dict) and isinstance(saved_state, dict):
                for key, value in saved_state.items():
                    if torch.is_tensor(value) and torch.is_tensor(state.get(key)) and state[key].dtype != value.dtype:
                        state[key] = value.to(state[key].device)


@contextlib.contextmanager
def keeping_inner(schedulers: list[Any]) -> Iterator[None]:
    """A warm-up's state often holds the scheduler that follows it. Loaded, that one would steer a copied optimizer."""
    before = [_inner(each) for each in schedulers]
    yield
    for scheduler, inner in zip(schedulers, before):
        for name, live in inner.items():
            setattr(scheduler, name, _fill(live, getattr(scheduler, name)))


def _inner(scheduler: Any) -> dict[str, Any]:
    def is_inner(value: Any) -> bool:
        if type(value) in (list, tuple):
            return bool(value) and all(map(is_inner, value))
        return isinstance(getattr(value, "__dict__", {}).get("optimizer"), torch.optim.Optimizer)

    return {name: value for name, value in vars(scheduler).items() if name != "optimizer" and is_inner(value)}


def _fill(live: Any, loaded: Any) -> Any:
    if live is loaded or type(live) is not type(loaded):
        return loaded
    if type(live) in (list, tuple):
        return type(live)([*map(_fill, live, loaded), *loaded[len(live) :]])
    with keeping_inner([live]):
        vars(live).update(vars(loaded), optimizer=live.optimizer)
    return live
