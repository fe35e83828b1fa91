"""The contents of a long container of plain data, as they were at the loop's entry.

A million samples must not become a million nodes. A pool is read a level at a time, by functions that loop in C. It
gives one digest, which proves that a new process has the same data, and a quick test that nothing in it has changed.
"""

from __future__ import annotations

import contextlib
import gc
import marshal
import operator
from binascii import crc32
from itertools import chain, compress, repeat
from typing import TYPE_CHECKING, Any, Callable

from . import digests
from .nodes import PLAIN

if TYPE_CHECKING:
    from .walk import Reader

LONG = 1000
_DEEPEST = 24
_BUILT_IN = PLAIN | {str, bytes, list, tuple, dict, set, frozenset}


class NotPlain(Exception):
    pass


class Pool:
    def __init__(self, items: list[Any], reader: Reader) -> None:
        self.items = items
        self.members: list[Any] = []  # the objects inside, in an order that every process agrees on
        self.digest = 0
        self.size = 0
        self.built_in = True  # pickle can store it without running anybody's code
        self._reader = reader
        self._seen: set[int] = set()
        self._containers: list[Any] = []
        self._probes: list[tuple[Callable[[], Any], Any]] = []
        level = items
        for _ in range(_DEEPEST):
            level = self._take(level)
            if not level:
                break
        else:
            raise NotPlain
        if not self._containers and not self._probes:
            self.members = []  # all immutable, so copies are as good
        self._seen.clear()
        self._held = gc.get_referents(*self._containers)

    def are_alike(self, ones: list[Any], others: list[Any]) -> bool:
        if self.built_in and not self._containers:  # several times faster, and equal atoms are as good
            with contextlib.suppress(Exception):
                return ones == others
        return len(ones) == len(others) and all(map(operator.is_, ones, others))

    def is_intact(self) -> bool:
        return self.are_alike(gc.get_referents(*self._containers), self._held) and all(
            probe() == first for probe, first in self._probes
        )

    def watch(self, probe: Callable[[], Any]) -> Any:
        self._probes.append((probe, probe()))
        return self._probes[-1][1]

    def note(self, values: list[Any]) -> None:
        self.digest = crc32(marshal.dumps(values, 2), self.digest)  # later versions record which objects are shared

    def note_text(self, text: str) -> None:
        self.size += len(text)
        self.digest = digests.of_text(self._reader.place.anonymous(text), self.digest)

    def hold(self, objects: list[Any]) -> None:
        """Notice when one of these refers to something else."""
        self._containers += objects

    def _take(self, level: list[Any]) -> list[Any]:
        types = list(map(type, level))
        order = {cls: position for position, cls in enumerate(dict.fromkeys(types))}
        self.size += 8 * len(level)
        self.built_in &= order.keys() <= _BUILT_IN
        self.note([cls.__name__ for cls in order])
        if len(order) > 1:
            self.note(list(map(order.__getitem__, types)))
        below: list[Any] = []
        for cls in order:
            group = level if len(order) == 1 else list(compress(level, map(operator.is_, types, repeat(cls))))
            if cls in PLAIN or cls is bytes:
                self.note(group)
                self.size += sum(map(len, group)) if cls is bytes else 0
            elif cls is str:
                self.note_text("\0".join(group))
            elif self._reader.is_atom_type(cls):
                self.note_text("\0".join(map(str, group)))
            elif cls is tuple:
                self.members += group
                self.note(list(map(len, group)))
                below += chain.from_iterable(group)
            else:
                fresh = {key: value for key, value in zip(map(id, group), group) if key not in self._seen}
                self._seen.update(fresh)
                group = list(fresh.values())
                self.members += group
                if group:
                    below += self._reader.kind_of(group[0]).pool(group, self)
        return below
