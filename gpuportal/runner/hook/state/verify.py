"""Read everything again, starting from the variables, and compare it with the plan: values, types and aliases."""

from __future__ import annotations

from collections import deque
from typing import Any

from .errors import Mismatch, Obstacle
from .kinds.base import KINDS
from .nodes import POOL, ROOT, Live, Node, Ref, same
from .plan import is_handle
from .pools import NotPlain, Pool
from .rebuild import Rebuild


class Verification:
    def __init__(self, rebuild: Rebuild) -> None:
        self._rebuild, self._plan, self._reader = rebuild, rebuild.plan, rebuild.reader
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._seen: dict[tuple[int, int], Any] = {}  # holds the objects, so that their ids stay theirs
        self._queue: deque[tuple[int, Any]] = deque()

    def run(self, root: Any) -> None:
        self._queue.append((ROOT, root))
        while self._queue:
            number, value = self._queue.popleft()
            try:
                self._compare(number, value)
            except (Obstacle, NotPlain):
                raise self._plan.fail(number, "cannot be read after the restore") from None

    def _compare(self, number: int, value: Any) -> None:
        node, plan = self._plan.nodes[number], self._plan
        kind = KINDS[node.kind]
        if is_handle(node) or node.kind in ("Kept", "PoolMember"):
            if value is not self._rebuild.value(Ref(number)):
                raise plan.fail(number, "is another object after the restore")
            return
        if self._reader.is_atom(value):
            raise plan.fail(number, f"is a {type(value).__name__} after the restore, not a {node.title}")
        if kind.has_identity:
            if self._objects.setdefault(number, value) is not value:
                raise plan.fail(number, "was one object, and is two after the restore")
            other = self._numbers.setdefault(id(value), number)
            if other != number:
                raise plan.fail(number, f"and `{plan.path(other)}` were two objects, and are one after the restore")
        present = self._reader.read(value)
        if present.kind != node.kind:
            raise plan.fail(number, f"is a {present.title} of another make after the restore")
        if (present.meta, present.digest) != (node.meta, node.digest):
            raise plan.fail(number, "differs from the checkpoint after the restore")
        for name in present.attrs.keys() ^ (node.attrs.keys() - {POOL}):
            raise self._differs(number, name, "is extra" if name in present.attrs else "is missing")
        for name, item in present.attrs.items():
            self._edge(number, name, node.attrs[name], item)
        self._compare_items(number, node, present.items)

    def _compare_items(self, number: int, node: Node, items: list[Any]) -> None:
        kind = KINDS[node.kind]
        if POOL in node.attrs:
            if Pool(kind.in_order(items), self._reader).digest != self._plan.nodes[node.attrs[POOL]].digest:
                raise self._plan.fail(number, "differs from the checkpoint after the restore")
            return
        if len(items) != len(node.items):
            raise self._plan.fail(number, "has another length after the restore")
        if kind.unordered:
            wanted = self._rebuild.items(node)
            if set(items) != set(wanted):
                raise self._plan.fail(number, "has other members after the restore")
            items = wanted
        for position, (expected, item) in enumerate(zip(node.items, items)):
            self._edge(number, node.item_label(position), expected, item)

    def _edge(self, number: int, label: Any, expected: Any, value: Any) -> None:
        if type(expected) is Ref:
            if (expected, id(value)) not in self._seen:
                self._seen[expected, id(value)] = value
                self._queue.append((expected, value))
        elif type(expected) is Live:
            if expected.target is not value and not self._is_made_when_read(number):
                raise self._differs(number, label, "is another object")
        elif not same(expected, value):
            raise self._differs(number, label, "differs from the checkpoint")

    def _is_made_when_read(self, number: int) -> bool:
        return self._plan.nodes[number].kind == "Reduced"

    def _differs(self, number: int, label: Any, how: str) -> Mismatch:
        part = f" (its {label[1:-1].lstrip('_')})" if str(label).startswith("<") else ""
        return Mismatch(f"`{self._plan.path(number, label)}`{part} {how} after the restore")
