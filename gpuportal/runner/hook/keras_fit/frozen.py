"""Copy the values that callbacks keep into plain data, and back."""

from __future__ import annotations

import collections
import datetime
import random
import sys
import zlib
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ..plain import NotPlain
from . import variables

MOST_ITEMS = 1_000_000
SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "deque": collections.deque}
MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
    "defaultdict": collections.defaultdict,
}
FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}
SCALARS = (type(None), bool, int, float, str)
_KINDS = {kind: name for name, kind in {**SEQUENCES, **MAPPINGS}.items()}


def freeze(value: Any) -> Any:
    """A scalar, an array, or a tuple that begins with its kind. Raises NotPlain."""
    kind = _KINDS.get(type(value))
    if type(value) in SCALARS or (isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biuf"):
        return value
    if kind and len(value) > MOST_ITEMS:
        raise NotPlain("too many items")
    if kind in SEQUENCES:
        return kind, [freeze(item) for item in value], getattr(value, "maxlen", None)
    if kind in MAPPINGS:
        factory = getattr(getattr(value, "default_factory", None), "__name__", None)
        return kind, [(freeze(key), freeze(item)) for key, item in value.items()], factory
    if isinstance(value, getattr(sys.modules.get("tensorflow"), "Tensor", ())) and hasattr(value, "numpy"):
        return "tensor", freeze(value.numpy())
    if isinstance(value, PurePath):
        return "path", str(value)
    if isinstance(value, datetime.datetime):
        return "moment", value.isoformat()
    if isinstance(value, datetime.timedelta):
        return "span", value.total_seconds()
    raise NotPlain(type(value).__name__)


def freeze_content(value: Any) -> Any:
    """Of an object that can be filled, but not made. None if it is not one."""
    if type(value) is random.Random:
        return "content", value.getstate()
    if type(value) is np.random.RandomState:
        return "content", value.get_state()
    if hasattr(value, "bit_generator"):
        return "content", value.bit_generator.state
    group = _variables(value)
    return None if group is None else ("content", variables.read(group))


def thaw(frozen: Any, current: Any = None) -> Any:
    """Fills `current` where it can, because the script may hold the same object under other names."""
    are_arrays = isinstance(frozen, np.ndarray) and isinstance(current, np.ndarray) and current.flags.writeable
    if are_arrays and (frozen.shape, frozen.dtype) == (current.shape, current.dtype):
        current[...] = frozen
        return current
    if type(frozen) is not tuple:
        return frozen.copy() if isinstance(frozen, np.ndarray) else frozen
    kind, content = frozen[:2]
    if kind == "content":
        _fill(current, content)
        return current
    if kind in SEQUENCES:
        items = [thaw(item) for item in content]
        value = collections.deque(items, frozen[2]) if kind == "deque" else SEQUENCES[kind](items)
    elif kind in MAPPINGS:
        inner = current if type(current) is MAPPINGS[kind] else {}
        pairs = {thaw(key): thaw(item, inner.get(thaw(key))) for key, item in content}
        value = MAPPINGS[kind](*[FACTORIES.get(frozen[2])] * (kind == "defaultdict"), pairs)
    elif kind == "tensor":
        return sys.modules["tensorflow"].constant(content)
    else:
        makers: Any = {"path": Path, "moment": datetime.datetime.fromisoformat}
        return makers[kind](content) if kind in makers else datetime.timedelta(seconds=content)
    if type(current) is not type(value) or kind == "tuple":
        return value
    current.clear()
    getattr(current, "extend" if kind in ("list", "deque") else "update")(value)
    return current


def fingerprint(frozen: Any) -> Any:
    """Compares with `==`. A large array is taken for data, and only sampled."""
    if isinstance(frozen, np.ndarray):
        sample = frozen.flat[:: frozen.size // 100_000 + 1] if frozen.size else frozen
        return frozen.shape, zlib.crc32(sample.tobytes())
    if isinstance(frozen, dict):
        frozen = list(frozen.items())
    if isinstance(frozen, (list, tuple)):
        return [fingerprint(item) for item in frozen]
    return repr(frozen)


def _variables(value: Any) -> list[Any] | None:
    kinds = {base.__name__ for base in type(value).__mro__}
    if kinds & {"Variable", "KerasVariable"}:
        return [value]
    if kinds & {"Layer", "Metric"}:
        return list(value.variables) if getattr(value, "built", True) else []
    return [value.state] if kinds & {"SeedGenerator", "Generator"} and hasattr(value, "state") else None


def _fill(target: Any, content: Any) -> None:
    if type(target) is random.Random:
        target.setstate(content)
    elif type(target) is np.random.RandomState:
        target.set_state(content)
    elif hasattr(target, "bit_generator"):
        target.bit_generator.state = content
    else:
        group = _variables(target)
        if group is None or [tuple(each.shape) for each in group] != [each.shape for each in content]:
            raise NotPlain("other variables")
        variables.restore(group, content, "the callbacks' variables")
