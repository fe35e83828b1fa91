"""State that lies outside Python's objects: a resumed run goes on without it, and its bits will differ."""

from __future__ import annotations

import dis
import sys
import types
from typing import Any, Collection

from . import randomness
from .kinds import loaders
from .kinds.base import inherits
from .nodes import Ref, same
from .walk import Reader, Walk


class Doubts:
    def __init__(self, entry: Walk, reader: Reader) -> None:
        self._entry, self._reader = entry, reader
        self._drawing: dict[int, bool] = {}

    def find(self, walk: Walk, answered: Collection[int]) -> list[str]:
        """`answered` are the loaders whose workers have told their random state."""
        reasons = []
        for number, node in walk.nodes.items():
            if node.kind == "Loader" and node.meta and number not in answered and self._workers_draw(number, walk):
                reasons.append(f"the persistent workers of `{walk.path(number)}` draw random numbers of their own")
            elif node.kind == "Wrapper" and inherits(type(walk.objects[number]), "tensorflow", "Function"):
                reasons += [
                    f"the tf.function `{walk.path(number)}` keeps the `{name}` that it was traced with, "
                    "and would be traced with a later one"
                    for name in self._stale_names(number, walk)
                ]
        return reasons

    def _workers_draw(self, number: int, walk: Walk) -> bool:
        if number not in self._drawing or number not in self._entry.nodes:
            own = [walk.objects[each] for each in walk.reach([number]) if "Random" in walk.nodes[each].kind]

            def state() -> Any:
                return randomness.read_on_host(), [self._reader.read(generator).digest for generator in own]

            self._drawing[number] = loaders.workers_draw(walk.objects[number], state)
        return self._drawing[number]

    def _stale_names(self, number: int, walk: Walk) -> list[str]:
        """The variables that the function reads, and that the loop has rebound."""
        inner = walk.nodes[number].attrs["<function>"]
        function = walk.objects[inner] if type(inner) is Ref else None
        if type(function) is not types.FunctionType or not walk.objects[number].experimental_get_tracing_count():
            return []
        code = function.__code__
        module = walk.numbers.get(id(sys.modules.get(function.__module__)))
        places = {
            each.argval: (module, each.argval) for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"
        }
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            places[name] = (walk.numbers.get(id(cell)), "<contents>")
        first = self._entry.nodes
        return [
            name
            for name, (holder, label) in places.items()
            if holder is not None
            and holder in first
            and not same(first[holder].attrs.get(label), walk.nodes[holder].attrs.get(label))
        ]
