"""Pair the objects of two processes, and decide what each must hold after the restore."""

from __future__ import annotations

from collections import deque
from typing import Any

from .errors import Mismatch
from .kinds.base import KINDS
from .kinds.handles import Handle
from .nodes import CLASS, POOL, ROOT, Graph, Live, Node, Ref, all_same, same
from .place import Move
from .walk import Walk

ABSENT = Live(None)
_CODE = ("Named", "Class", "Function", "Wrapper", "Module")


def is_handle(node: Node) -> bool:
    return isinstance(KINDS[node.kind], Handle)


def _name(label: Any) -> str:
    return label if isinstance(label, str) else str(label[0]) if isinstance(label, tuple) else ""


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
        self._shift_clocks(node, first)
        if first is None or new is None or first.kind != node.kind:
            return node
        node.attrs = self.merge(number, node.attrs, first.attrs, new.attrs)
        if node.items or first.items or new.items or POOL in first.attrs or POOL in new.attrs:
            self.merge_items(number, node, first, new)
        return node

    def _shift_clocks(self, node: Node, first: Node | None) -> None:
        before = dict(first.edges()) if first else {}

        def shifted(label: Any, value: Any) -> Any:
            return value if same(before.get(label), value) else self.move.without_downtime(_name(label), value)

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
                value = self.unchanged(label, saved[label], new.get(label, ABSENT))
            else:
                value = self.changed(number, label, saved[label], first.get(label, ABSENT), new.get(label, ABSENT))
            if value is not ABSENT:
                merged[label] = value
        return merged

    def merge_items(self, number: int, node: Node, first: Node, new: Node) -> None:
        half = len(node.items) // 2 if node.keyed else 0
        if KINDS[node.kind].unordered:
            if POOL not in new.attrs and all_same(node.items, first.items) and node.refs():
                node.items = list(map(self.live, new.items))
        elif len(node.items) == len(first.items) == len(new.items) and all_same(node.items[:half], new.items[:half]):
            for at in range(half, len(node.items)):
                if same(node.items[at], first.items[at]):
                    node.items[at] = self.unchanged(node.item_label(at), node.items[at], new.items[at])

    def changed(self, number: int, label: Any, saved: Any, first: Any, new: Any) -> Any:
        return saved

    def unchanged(self, label: Any, saved: Any, new: Any) -> Any:
        """What to do with a value that the loop left alone."""
        if type(saved) is not Ref:
            if type(new) is Ref:
                return self.live(new) if is_handle(self.here.nodes[new]) else saved
            is_new_better = new is not ABSENT and not same(saved, new)
            return new if is_new_better and self.move.prefers_new(_name(label), saved, new) else saved
        node = self.saved.nodes[saved]
        if is_handle(node):
            return self.live(new)
        if saved not in self.pairs and (new is ABSENT or (node.kind in _CODE and label != CLASS)):
            return self.live(new)  # such as the leftovers of a download that this process did not need
        return saved

    def fail(self, number: int, why: str) -> Mismatch:
        return Mismatch(f"`{self.saved.path(number)}` {why}")


class CorrectedPlan(Plan):
    """After the user has changed the script, only what the loop changed is restored."""

    def work_out(self) -> None:
        saved, first = self.saved.nodes, self.first.nodes
        moved = {n for n, node in saved.items() if n not in first or not node.equals(first[n]) or _is_unverified(node)}
        self._dirty = self.saved.leading_to(moved)
        self.overlaps: list[tuple[int, Any]] = []
        self._resized = self._check_shapes()
        self._lost = self._find_lost()
        differing = [n for n, other in self.pairs.items() if n in saved and n not in self._dirty and self._differs(n)]
        if differing:
            self.notes.append(f"`{self.saved.path(differing[0])}` holds other data than before the change.")
        super().work_out()

    def _differs(self, number: int) -> bool:
        old, new = self.first.nodes[number], self.here.nodes[self.pairs[number]]
        return KINDS[old.kind].has_data and (old.digest, old.meta) != (new.digest, new.meta)

    def _check_shapes(self) -> set[int]:
        resized = set()
        for number, old in self.first.nodes.items():
            if number not in self._dirty or old.kind not in ("Tensor", "Array", "Variable"):
                continue
            new = self.here.nodes[self.pairs[number]] if number in self.pairs else None
            if KINDS[old.kind].is_weight(old):
                if new is None or number in self.conflicts:
                    raise self.fail(number, "was trained, and has no place in the changed script")
                if old.meta[:2] != new.meta[:2]:
                    shapes = [f"{node.meta[0]} of {node.meta[1]}" for node in (old, new)]
                    raise self.fail(number, f"was saved as {shapes[0]}, and is now {shapes[1]}")
            elif new is not None and old.meta[:2] != new.meta[:2] and self.saved.nodes[number].meta == old.meta:
                resized.add(number)
        return resized

    def _find_lost(self) -> set[int]:
        """What can be neither found nor made here, with whatever would have to be made from it."""
        lost, holders = set(), self.saved.holders()
        for number, node in self.saved.nodes.items():
            kind = KINDS[node.kind]
            if number in self.pairs:
                is_lost = number not in self._dirty and node.data is None and self._differs(number)
            else:
                is_lost = (kind.needs_recipe and node.recipe is None) or (kind.has_data and node.data is None)
            if is_lost:
                lost.add(number)
        stack = list(lost)
        while stack:
            for holder in holders.get(stack.pop(), ()):
                if holder not in lost and holder not in self.pairs:
                    lost.add(holder)
                    stack.append(holder)
        return lost

    def settle(self, number: int) -> Node:
        if number in self.pairs and number not in self._dirty and not self._differs(number):
            return self._kept(number)
        if number in self._resized:
            self.overlaps.append((number, self.here.objects[self.pairs[number]]))
            self.notes.append(f"`{self.saved.path(number)}` has another shape now; the part that fits was restored.")
            return self._kept(number)
        if number in self.pairs and number not in self._dirty:
            del self.pairs[number]  # something that the loop made still needs the old data
        node = super().settle(number)
        if number in self.pairs and node.meta == self.first.nodes[number].meta and not KINDS[node.kind].has_data:
            node.meta = self.here.nodes[self.pairs[number]].meta if node.kind != "Reduced" else node.meta
        return node

    def _kept(self, number: int) -> Node:
        node = Node(meta=Live(self.here.objects[self.pairs[number]]))
        node.kind = "Kept"
        return node

    def merge_items(self, number: int, node: Node, first: Node, new: Node) -> None:
        pool = node.attrs.get(POOL)
        if pool is not None or any(ref in self._lost for ref in node.refs() if POOL in first.attrs):
            node.attrs.pop(POOL, None)
            node.items = list(map(self.live, new.items))
            if POOL in new.attrs:
                node.items = list(map(Live, self.here.objects[new.attrs[POOL]].items))
        elif POOL in first.attrs or POOL in new.attrs or KINDS[node.kind].unordered or node.kind == "Reduced":
            pass
        elif node.keyed and not any(type(key) is Ref for each in (node, first, new) for key in _as_dict(each)):
            merged = self.merge(number, *({(k,): v for k, v in _as_dict(each).items()} for each in (node, first, new)))
            node.items = [*(label[0] for label in merged), *merged.values()]
        elif not node.keyed and len(node.items) == len(first.items):
            merged = self.merge(number, *(dict(enumerate(each.items)) for each in (node, first, new)))
            node.items = list(merged.values())

    def changed(self, number: int, label: Any, saved: Any, first: Any, new: Any) -> Any:
        is_gone = first is not ABSENT and new is ABSENT
        if is_gone or (type(saved) is Ref and saved in self._lost):
            if not isinstance(label, int):
                self.notes.append(
                    f"`{self.saved.path(number, label)}` does not fit the changed script and was left out."
                )
            return self.live(new)
        return saved

    def unchanged(self, label: Any, saved: Any, new: Any) -> Any:
        if type(saved) is not Ref:
            return saved if self.move.is_renamed_output(saved, new) else self.live(new)
        if saved in self._dirty and type(new) is Ref and self.pairs.get(saved) == new:
            return saved
        if saved in self._dirty and saved not in self.pairs and self.saved.nodes[saved].kind not in _CODE:
            self.notes.append(f"`{self.saved.path(saved)}` does not fit the changed script and was left out.")
        return self.live(new)


def _as_dict(node: Node) -> dict[Any, Any]:
    return dict(zip(node.items, node.items[len(node.items) // 2 :]))


def _is_unverified(node: Node) -> bool:
    return node.data is not None and node.digest is None
