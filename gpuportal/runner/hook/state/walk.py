"""Turn everything that a root holds into a graph, breadth first, so that each object gets its shortest path."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any, Callable

from .errors import Obstacle
from .kinds import catalog
from .kinds.base import KINDS, Kind
from .kinds.data import Member
from .nodes import PLAIN, POOL, Graph, Node, Ref
from .place import Place
from .pools import LONG, Pool

_LONGEST_TEXT = 4096
_LONGEST_TUPLE = 32
_FLAT = PLAIN | {str}


class Reader:
    """Reads single objects. Kinds use it to ask about the process."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.frames: list[Any] = []
        self.overrides: dict[int, Kind] = {}
        self.lasting: dict[Any, Any] = {}  # stand-ins and digests from the entry, whose objects are kept alive
        self.passing: dict[Any, Any] = self.lasting
        self._kinds: dict[type, Kind | None] = {}

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        for known in (self.lasting, self.passing):
            if key in known:
                return known[key]
        return self.passing.setdefault(key, make())

    def forget(self) -> None:
        self.passing = {}

    def is_atom_type(self, cls: type) -> bool:
        return self._kind_of_type(cls) is None

    def is_atom(self, value: Any) -> bool:
        cls = type(value)
        if cls in PLAIN:
            return True
        if cls is str or cls is bytes:
            return len(value) <= _LONGEST_TEXT
        if cls is tuple:
            return len(value) <= _LONGEST_TUPLE and all(map(self.is_atom, value))
        return self._kind_of_type(cls) is None

    def kind_of(self, value: Any) -> Kind:
        kind = self.overrides.get(id(value)) or self._kind_of_type(type(value))
        assert kind is not None
        return kind.refine(value, self)

    def read(self, value: Any) -> Node:
        kind = self.kind_of(value)
        node = kind.read(value, self)
        node.kind, node.title, node.keyed = kind.name, node.title or type(value).__name__, kind.keyed
        return node

    def _kind_of_type(self, cls: type) -> Kind | None:
        try:
            return self._kinds[cls]
        except KeyError:
            return self._kinds.setdefault(cls, catalog.choose(cls, self.place))


class Walk(Graph):
    """Without `entry`, this is the walk at the loop's entry. Later walks give its objects the same numbers."""

    def __init__(self, root: Any, reader: Reader, entry: Walk | None = None) -> None:
        super().__init__()
        self.objects: dict[int, Any] = {}
        self.numbers: dict[int, Ref] = {}  # by id
        self.failures: dict[int, str] = {}
        self.pools: dict[int, Pool] = {}  # by the id of their container
        self._members: dict[int, int] | None = None
        self._reader, self._entry = reader, entry
        self._intact: dict[int, bool] = {}
        self._next = len(entry.nodes) if entry else 0
        self._queue: deque[Ref] = deque()
        self._deferred: deque[tuple[Ref, Node]] = deque()
        self._number(root)
        while self._queue or self._deferred:
            if self._queue:
                self._visit(self._queue.popleft())
            else:  # a place in a set or in an optimizer says little about an object, so any other path goes first
                self._link(*self._deferred.popleft())

    def _number(self, value: Any) -> Ref:
        number = self._entry.numbers.get(id(value)) if self._entry else None
        if number is None:
            number = Ref(self._next)
            self._next += 1
        self.numbers[id(value)] = number
        self.objects[number] = value
        self._queue.append(number)
        return number

    def _visit(self, number: Ref) -> None:
        value = self.objects[number]
        if self._entry and self._entry.pools and number not in self._entry.nodes:
            value = self._as_member(self._entry, value)
        try:
            node = self._reader.read(value)
        except Exception as error:
            node = Node()
            node.kind, node.title = "Unknown", type(value).__name__
            self.failures[number] = str(error) if isinstance(error, Obstacle) else f"cannot be read ({error!r})"
        kind = KINDS[node.kind]
        if len(node.items) >= LONG and kind.poolable:
            self._pool(value, node, kind)
        self.nodes[number] = node
        if kind.unordered or node.kind == "Optimizer" or "param_groups" in node.attrs:
            self._deferred.append((number, node))
        else:
            self._link(number, node)

    def _link(self, number: Ref, node: Node) -> None:
        is_atom, numbers, attrs, items = self._reader.is_atom, self.numbers, node.attrs, node.items
        for name, value in attrs.items():
            if not is_atom(value):
                if id(value) not in numbers:
                    self.parents[self._number(value)] = (number, name)
                attrs[name] = numbers[id(value)]
        if len(items) >= LONG and set(map(type, items)) <= _FLAT:
            return
        for position, value in enumerate(items):
            if not is_atom(value):
                if id(value) not in numbers:
                    self.parents[self._number(value)] = (number, node.item_label(position))
                items[position] = numbers[id(value)]

    def _pool(self, container: Any, node: Node, kind: Kind) -> None:
        pool = None
        if self._entry is None:
            with contextlib.suppress(Exception):  # NotPlain, or something that only a full walk can name
                pool = self.pools[id(container)] = Pool(kind.in_order(node.items), self._reader)
        else:
            pool = self._entry.pools.get(id(container))
            if pool and not (kind.still_holds(container, node.items, pool) and self._is_intact(pool)):
                pool = None
        if pool:
            node.attrs[POOL], node.items = pool, []

    def _is_intact(self, pool: Pool) -> bool:
        if id(pool) not in self._intact:
            self._intact[id(pool)] = pool.is_intact()
        return self._intact[id(pool)]

    def _as_member(self, entry: Walk, value: Any) -> Any:
        """A sample of a data set is recorded by its position, so that shuffling a list copies none of them."""
        pools = list(entry.pools.values())
        if entry._members is None:
            entry._members = {}
            for first, pool in enumerate(pools):
                codes = range(first, len(pools) * len(pool.members), len(pools))
                entry._members.update(zip(map(id, pool.members), codes))
        code = entry._members.get(id(value))
        if code is None or not self._is_intact(pools[code % len(pools)]):
            return value
        return Member(pools[code % len(pools)], code // len(pools))
