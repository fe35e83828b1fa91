"""Read or set the random state of a DataLoader's worker, from inside it.

A worker is sent this file's text, because one that was spawned cannot import the runner. So it imports no sibling.
"""

from __future__ import annotations

import functools
import pickle
import random
import sys
import types
from collections import deque
from pathlib import Path
from typing import Any, Iterator

_WIDEST = 200  # a longer list holds samples, not transforms
_MOST_OBJECTS = 20_000
_CODE = (type, types.ModuleType, types.FunctionType)


def serve(answer: str, modules: list[str], wanted: bytes | None) -> None:
    """Leave the state in the file `answer`, after setting it if one is `wanted`. The file is empty on a failure."""
    try:
        info = sys.modules["torch"].utils.data.get_worker_info()
        frame = sys._getframe()
        while "collate_fn" not in frame.f_locals and frame.f_back:
            frame = frame.f_back
        holdings = Holdings(info.dataset, frame.f_locals.get("collate_fn"), modules)
        if wanted:
            _write(pickle.loads(wanted), info, holdings)
            holdings = Holdings(info.dataset, frame.f_locals.get("collate_fn"), modules)
        content = pickle.dumps(_read(info, holdings), 4)
    except Exception:
        content = b""
    try:
        Path(f"{answer}.part").write_bytes(content)
        Path(f"{answer}.part").rename(answer)
    except OSError:
        return  # the asker has given up


class Holdings:
    """The generators and the numbers that loading can reach, by path. Data is passed over."""

    def __init__(self, dataset: Any, collate: Any, modules: list[str]) -> None:
        self.generators: dict[str, Any] = {}
        self.numbers: dict[str, str] = {}
        self.attributes: dict[str, dict[str, Any]] = {}
        self._modules = {*modules, "__main__", "__mp_main__"}
        pending = deque([("dataset", dataset), ("collate_fn", collate)])
        seen: dict[int, Any] = {}  # holds the objects, so that their ids stay theirs
        while pending and len(seen) < _MOST_OBJECTS:
            path, value = pending.popleft()
            if type(value) in (str, bytes, int, float, bool, type(None)) or id(value) in seen:
                continue
            seen[id(value)] = value
            if _state_of(value) is not None:
                self.generators[path] = value
            else:
                pending.extend((f"{path}.{name}", item) for name, item in self._parts(path, value))

    def _parts(self, path: str, value: Any) -> Iterator[tuple[Any, Any]]:
        cls = type(value)
        if issubclass(cls, (list, tuple)):
            yield from enumerate(value) if len(value) <= _WIDEST else ()
        elif issubclass(cls, dict):
            yield from (each for each in value.items() if type(each[0]) in (str, int)) if len(value) <= _WIDEST else ()
        elif cls is functools.partial:
            yield from enumerate((value.func, value.args, value.keywords))
        elif cls in (types.MethodType, types.BuiltinMethodType):
            yield from enumerate((value.__self__, getattr(value, "__func__", None)))
        elif cls in (staticmethod, classmethod, property):
            yield 0, value.fget if cls is property else value.__func__
        elif not issubclass(cls, _CODE):
            own = self.attributes[path] = _dict_of(value)
            if cls.__module__ in self._modules:
                self.numbers.update({f"{path}.{n}": repr(v) for n, v in own.items() if type(v) in (int, float)})
            yield from (*own.items(), ("__class__", cls))
        elif _dict_of(value).get("__name__", getattr(value, "__module__", None)) in self._modules:
            yield from _parts_of_code(value)


def _parts_of_code(value: Any) -> Iterator[tuple[Any, Any]]:
    if not isinstance(value, types.FunctionType):
        yield from (each for each in list(vars(value).items()) if each[0] != "__builtins__")
        yield from enumerate(value.__bases__ if isinstance(value, type) else ())
        return
    yield "__defaults__", value.__defaults__
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
        try:
            yield name, cell.cell_contents
        except ValueError:
            continue
    codes = [value.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        yield from ((name, value.__globals__[name]) for name in code.co_names if name in value.__globals__)


def _dict_of(value: Any) -> dict[str, Any]:
    try:
        own = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return own if isinstance(own, dict) else {}


def _family(value: Any) -> str:
    for base in type(value).__mro__:
        name = f"{str(base.__module__).partition('.')[0]}.{base.__name__}"
        if name in ("random.Random", "numpy.RandomState", "numpy.Generator", "torch.Generator"):
            return "" if isinstance(value, random.SystemRandom) else name
    return ""


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _plain(item) for name, item in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _state_of(generator: Any) -> tuple[str, Any] | None:
    """Plain values, which compare with `==`."""
    family = _family(generator)
    if family == "random.Random":
        return family, generator.getstate()
    if family == "numpy.RandomState":
        return family, _plain(generator.get_state(legacy=False))
    if family == "numpy.Generator":
        return family, _plain(generator.bit_generator.state)
    if family == "torch.Generator" and generator.device.type == "cpu":
        return family, bytes(generator.get_state().tolist())
    return None


def _set(generator: Any, family: str, state: Any) -> None:
    torch = sys.modules["torch"]
    if family == "random.Random":
        generator.setstate(state)
    elif family == "numpy.Generator":
        generator.bit_generator.state = state
    else:
        generator.set_state(torch.tensor(list(state), dtype=torch.uint8) if family == "torch.Generator" else state)


def _made(family: str, state: Any) -> Any:
    if not family.startswith("numpy"):
        return random.Random() if family == "random.Random" else sys.modules["torch"].Generator()
    module = sys.modules["numpy"].random
    return getattr(module, family.partition(".")[2])(getattr(module, state["bit_generator"])())


def _generators(holdings: Holdings) -> dict[str, Any]:
    shared = {"random": random._inst, "torch": sys.modules["torch"].default_generator}
    if "numpy" in sys.modules:
        shared["numpy"] = sys.modules["numpy"].random.mtrand._rand
    return {**shared, **holdings.generators}


def _read(info: Any, holdings: Holdings) -> dict[str, Any]:
    states = {path: _state_of(generator) for path, generator in _generators(holdings).items()}
    return {"seed": info.seed, "generators": states, "numbers": holdings.numbers}


def _write(wanted: dict[str, Any], info: Any, holdings: Holdings) -> None:
    object.__setattr__(info, "seed", wanted["seed"])
    generators = _generators(holdings)
    for path, (family, state) in wanted["generators"].items():
        holder, _, name = path.rpartition(".")
        if path not in generators and holder in holdings.attributes:  # the data set makes it at its first sample
            generators[path] = holdings.attributes[holder][name] = _made(family, state)
        if path in generators:
            _set(generators[path], family, state)
