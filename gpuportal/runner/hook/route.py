"""How the script has come to a call. One that skips work which it finds done reaches its calls in another order."""

from __future__ import annotations

import dis
import functools
import os
import sys
from types import CodeType, FrameType
from typing import Any, NamedTuple


class _For(NamedTuple):
    begin: int
    end: int
    targets: list[str]


def route(working_folder: str) -> dict[str, Any]:
    """The script's lines on the stack, each with the counters of the `for` loops around it."""
    prefix, stops = f"{os.path.realpath(working_folder)}/", []
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        path = "" if file.startswith("<") or "-packages/" in file else os.path.realpath(file)
        if path.startswith(prefix) and not path.startswith(os.__file__.rpartition("/")[0]):
            stops.append(f"{path.rpartition('/')[2]}:{frame.f_lineno}{_counters(frame)}")
        frame = frame.f_back
    # Versions of Python differ in the line that they give for a call over several.
    return {"python": list(sys.version_info[:2]), "stops": stops}


def differs(then: dict[str, Any], now: dict[str, Any]) -> bool:
    return bool(then.get("python") == now["python"] and then["stops"] != now["stops"])


def _counters(frame: FrameType) -> str:
    names = [name for loop in _loops(frame.f_code) if loop.begin < frame.f_lasti < loop.end for name in loop.targets]
    values = {name: frame.f_locals.get(name) for name in names}
    return "".join(f", {name}={value!r}" for name, value in values.items() if _is_steady(value))


def _is_steady(value: Any) -> bool:
    """A path or a long number may tell of the node or the time."""
    return (type(value) is int and abs(value) < 10**6) or (type(value) is str and value.isidentifier())


@functools.lru_cache(maxsize=64)
def _loops(code: CodeType) -> list[_For]:
    loops: list[_For] = []
    left = 0
    for each in dis.get_instructions(code):
        if each.opname == "FOR_ITER":
            loops.append(_For(each.offset, each.argval, []))
            left = 1
        elif left and each.opname == "UNPACK_SEQUENCE":
            left += each.argval - 1
        elif left and each.opname.startswith(("STORE_NAME", "STORE_FAST", "STORE_DEREF")):
            names = [each.argval] if isinstance(each.argval, str) else list(each.argval)[:left]
            loops[-1].targets.extend(names)
            left -= len(names)
        elif each.opname != "EXTENDED_ARG":
            left = 0
    return loops
