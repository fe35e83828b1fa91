"""Restore into a script that may have been corrected: what training never changed is the new script's."""

from __future__ import annotations

import copy
from typing import Any, Callable

from .digests import digest
from .stepping import keep_precision


def settings(optimizer: Any) -> dict[str, Any]:
    """As a call begins."""
    groups = [{key: copy.deepcopy(group[key]) for key in group if key != "params"} for group in optimizer.param_groups]
    return {"kind": type(getattr(optimizer, "optimizer", optimizer)).__name__, "groups": groups}


def shapes(optimizer: Any) -> list[list[list[int]]]:
    return [[list(each.shape) for each in group["params"]] for group in optimizer.param_groups]


def misfit(saved: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Of two state_dicts."""
    for name in (*saved, *now):
        if name not in now:
            return f"the model has no {name}"
        if name not in saved:
            return f"it has no {name}"
        then, shape = (shape_of(each[name]) for each in (saved, now))
        if None not in (then, shape) and then != shape:
            return f"{name} had the shape {then}, and now has {shape}"
    return None


def merge(saved: dict[str, Any], began: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """`began` is what `saved` was as its call began."""
    changed = {key for key in saved if key not in began or digest(saved[key]) != digest(began[key])}
    return {**saved, **{key: value for key, value in now.items() if key not in changed}}


def load_optimizer(
    optimizer: Any, state: dict[str, Any], then: dict[str, Any], now: dict[str, Any], tell: Callable[[str], None]
) -> bool:
    """Return False if it starts afresh. A new learning rate scales the saved one, so a schedule keeps its place."""
    if then["kind"] != now["kind"] or then["shapes"] != shapes(optimizer):
        tell("The optimizer or its parameters have changed, so it starts afresh. The weights are restored.")
        return False
    groups = list(state["param_groups"])
    for number, (began, given) in enumerate(zip(then["groups"], now["groups"])):
        rate, old, new = groups[number].get("lr"), *(each.get("initial_lr", each.get("lr")) for each in (began, given))
        groups[number] = merge(groups[number], began, given)
        if old and new and old != new:
            groups[number]["lr"] = new if rate == old else rate * new / old
            tell(f"The script's learning rate of {float(new):g} replaces {float(old):g}.")
    optimizer.load_state_dict({**state, "param_groups": groups})
    keep_precision(optimizer, state)
    return True


def shape_of(value: Any) -> list[int] | None:
    is_lazy = type(value).__name__.startswith("Uninitialized")
    return list(value.shape) if hasattr(value, "dtype") and not is_lazy else None
