"""Name, for people, the variables that a graph holds."""

from __future__ import annotations

from typing import Any, Iterator

from .kinds.base import dict_of, inherits
from .kinds.code import CODE
from .kinds.flow import KERAS
from .nodes import ROOT, Ref, same
from .plan import is_handle
from .walk import Walk

MOST_PHRASES = 36


def is_model(value: Any) -> bool:
    cls = type(value)
    if inherits(cls, "torch.nn", "Module"):
        return next(value.parameters(), None) is not None
    return inherits(cls, KERAS, "Model")


def variables(walk: Walk) -> Iterator[tuple[str, int, str, Any]]:
    """Each variable's full name, the number of its namespace, its name there, and its value in the graph."""
    seen = set()
    for label, number in walk.nodes[ROOT].attrs.items():
        if number not in seen:
            seen.add(number)
            for name, value in walk.nodes[number].attrs.items():
                yield name if label.startswith("<") else f"{label}.{name}", number, name, value


def changed_variables(entry: Walk, walk: Walk) -> list[tuple[str, Any, bool]]:
    """The name and object of each, and whether it existed at the entry. Models come first, leftovers last."""
    moved = {n for n, node in walk.nodes.items() if n not in entry.nodes or not node.equals(entry.nodes[n])}
    holders, stack = walk.holders(), list(moved)
    while stack:
        for holder in holders.get(stack.pop(), ()):
            if holder not in moved and walk.nodes[holder].kind not in CODE:
                moved.add(holder)
                stack.append(holder)
    found: dict[str, tuple[str, Any, bool]] = {}
    for full_name, space, name, value in variables(walk):
        before = entry.nodes[space].attrs if space in entry.nodes else {}
        is_ref = type(value) is Ref
        if is_ref and (is_handle(walk.nodes[value]) or walk.nodes[value].kind in CODE):
            continue
        if name not in before or not same(before[name], value) or (is_ref and value in moved):
            found.setdefault(full_name, (full_name, walk.objects[value] if is_ref else value, name in before))
    return sorted(found.values(), key=lambda each: (not each[2], not is_model(each[1])))


def holds(entry: Walk, walk: Walk) -> list[str]:
    phrases = []
    for name, value, _ in changed_variables(entry, walk):
        cls = type(value)
        is_plain = cls.__module__ in ("builtins", "numpy", "collections") or "Tensor" in cls.__name__
        phrases.append(name if is_plain else f"{name} ({cls.__name__}){': weights' if is_model(value) else ''}")
    if len(phrases) > MOST_PHRASES:
        phrases[MOST_PHRASES - 1 :] = [f"{len(phrases) - MOST_PHRASES + 1} more variables"]
    return [*phrases, "random state"]


def has_state_dict(value: Any) -> bool:
    return all(hasattr(type(value), name) or name in dict_of(value) for name in ("state_dict", "load_state_dict"))


def is_trained(value: Any) -> bool:
    if inherits(type(value), "torch.nn", "Module"):
        return bool(value.state_dict())
    return has_state_dict(value) or inherits(
        type(value), KERAS, "Model", "BaseOptimizer", "_BaseOptimizer", "OptimizerV2"
    )


def models(walk: Walk) -> dict[str, Any]:
    """Those that are no part of another model, by their shortest path."""
    found = {n: value for n, value in walk.objects.items() if walk.nodes[n].kind != "Class" and is_model(value)}
    parts: set[int] = set()
    for model in found.values():
        inner = model.modules() if inherits(type(model), "torch.nn", "Module") else model._flatten_layers()
        parts.update(id(part) for part in inner if part is not model)
    return {walk.path(number): model for number, model in found.items() if id(model) not in parts}
