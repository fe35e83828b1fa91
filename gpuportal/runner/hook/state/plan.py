"""Pair the objects of two processes, and decide what each must hold after the restore."""

from __future__ import annotations

from collections import deque
from typing import Any

from .errors import Mismatch
from .kinds.base import KINDS
from .kinds.handles import Handle
from .nodes import POOL, ROOT, Graph, Live, Node, Ref, all_same, same
from .place import Move
from .walk import Walk

ABSENT = Live(None)


def is_handle(node: Node) -> bool:
    return isinstance(KINDS[node.kind], Handle)


def _are_renumbered(old: Node, new: Node) -> bool:
    """PyTorch keys hooks by a counter, which depends on all that the process has done."""
    half = len(old.items) // 2
    keys = old.items[:half] + new.items[:half]
    return len(old.items) == len(new.items) and all(type(key) is int for key in keys) and keys[:half] != keys[half:]


class Plan(Graph):
    """`first` and `saved` are the old process's graphs at the entry and at the capture; `here` is this one's entry."""

    def __init__(self, first: Graph, saved: Graph, here: Walk, move: Move) -> None:
        super().__init__()
        self.first, self.saved, self.here, self.move = first, saved, here, move
        self.parents = saved.parents
        self.notes: list[str] = []
        self.pairs: dict[int, int] = {}
        self.conflicts: list[int] = []  # these were one object there, and are two here
        for node in (*first.nodes.values(), *saved.nodes.values()):
            node.attrs = {name: move.translate(value) for name, value in node.attrs.items()}
            node.items = list(map(move.translate, node.items))
        self._pair()

    def work_out(self) -> None:
        stack = [ROOT]
        while stack:
            number = stack.pop()
            if number not in self.nodes:
                self.nodes[number] = self.settle(number)
                stack += self.nodes[number].refs()

    def _pair(self) -> None:
        taken, queue = {ROOT}, deque([ROOT])
        self.pairs[ROOT] = ROOT
        while queue:
            number = queue.popleft()
            old, new = self.first.nodes[number], self.here.nodes[self.pairs[number]]
            if not old.refs() or (KINDS[old.kind].unordered and POOL not in old.attrs and len(old.items) > 1):
                continue
            edges = dict(new.edges())
            if old.kind == "OrderedDict" and _are_renumbered(old, new):
                edges = {old.item_label(position): item for position, item in enumerate(new.items)}
            for label, ref in old.edges():
                other = edges.get(label)
                if type(ref) is not Ref or type(other) is not Ref:
                    continue
                if ref in self.pairs:
                    self.conflicts += [ref] if self.pairs[ref] != other else []
                elif self._alike(self.first.nodes[ref], self.here.nodes[other], other in taken):
                    self.pairs[ref] = other
                    taken.add(other)
                    queue.append(ref)

    def _alike(self, old: Node, new: Node, is_taken: bool) -> bool:
        if is_handle(old) and is_handle(new):
            return True
        if old.kind in ("Named", "Class") and old.meta != new.meta:
            return False
        is_free = not is_taken or (not KINDS[old.kind].has_identity and not old.refs())
        return is_free and old.kind == new.kind and old.title == new.title

    def live(self, value: Any) -> Any:
        return Live(self.here.objects[value]) if type(value) is Ref else value

    def settle(self, number: int) -> Node:
        node = self.saved.nodes[number].copy()
        first = self.first.nodes.get(number)
        new = self.here.nodes[self.pairs[number]] if number in self.pairs else None
        self._shift_clocks(number, node, first)
        if first is None or new is None or first.kind != node.kind:
            return node
        node.attrs = self.merge(number, node.attrs, first.attrs, new.attrs)
        if node.items or first.items or new.items or POOL in first.attrs or POOL in new.attrs:
            self.merge_items(number, node, first, new)
        if node.kind == "Loader" and not node.meta and type(self) is Plan:
            # Each worker has its own random numbers, so here the count of cores must not matter.
            node.attrs["num_workers"] = self.saved.nodes[number].attrs["num_workers"]
        return node

    def name(self, number: int, label: Any) -> str:
        """What the script calls a value. A closure's cell must come to the same as the frame that shares it."""
        if self.saved.nodes[number].kind == "Cell":
            return str(self.parents[number][1]).rpartition(" ")[2][:-1]
        return label if isinstance(label, str) else str(label[0]) if isinstance(label, tuple) else ""

    def _shift_clocks(self, number: int, node: Node, first: Node | None) -> None:
        before = dict(first.edges()) if first else {}

        def shifted(label: Any, value: Any) -> Any:
            return (
                value if same(before.get(label), value) else self.move.without_downtime(self.name(number, label), value)
            )

        node.attrs = {name: shifted(name, value) for name, value in node.attrs.items()}
        keys = len(node.items) // 2 if node.keyed else len(node.items) if KINDS[node.kind].unordered else 0
        node.items = [v if at < keys else shifted(node.item_label(at), v) for at, v in enumerate(node.items)]

    def merge(self, number: int, saved: dict[Any, Any], first: dict[Any, Any], new: dict[Any, Any]) -> dict[Any, Any]:
        merged = {}
        for label in [*saved, *(label for label in new if label not in saved and label not in first)]:
            if label == POOL:
                value = saved.get(POOL, ABSENT)
            elif label not in saved:
                value = self.live(new[label])
            elif label in first and same(saved[label], first[label]):
                value = self.unchanged(self.name(number, label), saved[label], new.get(label, ABSENT))
            else:
                value = self.changed(number, label, saved[label], first.get(label, ABSENT), new.get(label, ABSENT))
            if value is not ABSENT:
                merged[label] = value
        return merged

    def merge_items(self, number: int, node: Node, first: Node, new: Node) -> None:
        half = len(node.items) // 2 if node.keyed else 0
        is_aligned = len(node.items) == len(first.items) == len(new.items) and not KINDS[node.kind].unordered
        if is_aligned and all_same(node.items[:half], new.items[:half]):
            for at in range(half, len(node.items)):
                if same(node.items[at], first.items[at]):
                    node.items[at] = self.unchanged(
                        self.name(number, node.item_label(at)), node.items[at], new.items[at]
                    )

    def changed(self, number: int, label: Any, saved: Any, first: Any, new: Any) -> Any:
        return saved

    def unchanged(self, name: str, saved: Any, new: Any) -> Any:
        """What to do with a value that the loop left alone."""
        if type(saved) is not Ref:
            if type(new) is Ref:
                return self.live(new) if is_handle(self.here.nodes[new]) else saved
            is_new_better = new is not ABSENT and not same(saved, new)
            return new if is_new_better and self.move.prefers_new(name, saved, new) else saved
        node = self.saved.nodes[saved]
        if is_handle(node) or (node.kind == "Bar" and saved not in self.pairs):
            return self.live(new)
        if saved not in self.pairs and new is ABSENT:
            return ABSENT  # such as the leftovers of a download that this process did not need
        return saved

    def fail(self, number: int, why: str) -> Mismatch:
        return Mismatch(f"`{self.saved.path(number)}` {why}")
