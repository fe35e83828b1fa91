"""The random generators that loading a batch can draw from."""

from __future__ import annotations

import pickle
import random
from typing import Any, Dict, Iterator

import numpy as np
import torch

States = Dict[str, bytes]

DEPTH = 5
MOST_ITEMS = 16  # a longer list is data


class Generators:
    """The global ones, and those that the loaders hold in their samplers, data sets and transforms."""

    def __init__(self, loaders: list[Any]) -> None:
        self._all = {"python": random, "numpy": np.random, "torch": torch.default_generator}
        self._all.update(_held(loaders, "loaders", set(), DEPTH))

    def read(self) -> States:
        return {name: _read(generator) for name, generator in self._all.items()}

    def write(self, states: States) -> None:
        for name in states.keys() & self._all.keys():
            _write(self._all[name], states[name])


def read_gpus() -> list[Any]:
    return torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []


def write_gpus(states: list[Any]) -> None:
    for number, state in enumerate(states[: torch.cuda.device_count()]):
        torch.cuda.set_rng_state(state, number)


def _held(value: Any, path: str, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if type(value) in (torch.Generator, np.random.Generator, np.random.RandomState, random.Random):
        yield path, value
    elif depth and not callable(getattr(type(value), "fit", None)):  # a data set may point back at its trainer
        if type(value) in (list, tuple):
            children: dict[Any, Any] = dict(enumerate(value)) if len(value) <= MOST_ITEMS else {}
        else:
            children = getattr(value, "__dict__", {})
        for name, child in list(children.items()):
            if name != "_iterator" and not isinstance(child, (type, type(random))):
                yield from _held(child, f"{path}.{name}", seen, depth - 1)


def _read(generator: Any) -> bytes:
    if isinstance(generator, torch.Generator):
        return bytes(generator.get_state().numpy().tobytes())
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.getstate() if hasattr(generator, "getstate") else generator.get_state())


def _write(generator: Any, state: bytes) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.from_numpy(np.frombuffer(state, dtype=np.uint8).copy()))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = pickle.loads(state)
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(pickle.loads(state))
