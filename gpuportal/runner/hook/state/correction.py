"""The plan for a script that the user has changed since the checkpoint."""

from __future__ import annotations

from typing import Any

from .kinds.base import KINDS
from .kinds.code import CODE
from .nodes import POOL, Live, Node, Ref, all_same
from .plan import ABSENT, Plan


class CorrectedPlan(Plan):
    """Only what the loop changed is restored. Everything else is a setting, and the new script decides it."""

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
        if POOL in node.attrs or self._is_other_data(node, first, new):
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

    def _is_other_data(self, node: Node, first: Node, new: Node) -> bool:
        """Whether the loop only shuffled this list, or it is a long one, and the new script fills it otherwise."""
        if POOL in first.attrs:
            pool = first.attrs[POOL]
            return pool not in self.pairs or self._differs(pool)
        if node.kind != "List" or all_same(node.items, first.items):
            return False
        is_as_before = len(first.items) == len(new.items) and (bool(first.refs()) or all_same(first.items, new.items))
        return not is_as_before and sorted(map(repr, node.items)) == sorted(map(repr, first.items))

    def changed(self, number: int, label: Any, saved: Any, first: Any, new: Any) -> Any:
        is_gone = first is not ABSENT and new is ABSENT
        if is_gone or (type(saved) is Ref and saved in self._lost):
            if not isinstance(label, int):
                self.notes.append(
                    f"`{self.saved.path(number, label)}` does not fit the changed script and was left out."
                )
            return self.live(new)
        return saved

    def unchanged(self, name: str, saved: Any, new: Any) -> Any:
        if type(saved) is not Ref:
            return saved if self.move.is_renamed_output(saved, new) else self.live(new)
        if saved in self._dirty and type(new) is Ref and self.pairs.get(saved) == new:
            return saved
        if saved in self._dirty and saved not in self.pairs and self.saved.nodes[saved].kind not in CODE:
            self.notes.append(f"`{self.saved.path(saved)}` does not fit the changed script and was left out.")
        return self.live(new)


def _as_dict(node: Node) -> dict[Any, Any]:
    return dict(zip(node.items, node.items[len(node.items) // 2 :]))


def _is_unverified(node: Node) -> bool:
    return node.data is not None and node.digest is None
