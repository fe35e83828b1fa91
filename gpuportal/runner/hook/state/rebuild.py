"""Carry out a plan: fill the objects that are there, and make the others."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

from .correction import CorrectedPlan
from .errors import Mismatch, Obstacle
from .kinds.base import KINDS, Kind
from .nodes import CLASS, POOL, ROOT, Live, Node, Ref, same
from .plan import Plan, is_handle
from .walk import Reader


class Kept(Kind):
    """In a plan, an object that stays as the changed script made it."""

    has_identity = False

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return node.meta.target


class Rebuild:
    def __init__(self, plan: Plan, reader: Reader) -> None:
        self.plan, self.reader, self.move = plan, reader, plan.move
        self.objects: dict[int, Any] = {}
        self.afterwards: list[Callable[[], None]] = []
        self.devices: dict[str, str] = {}  # where the tensors of each accelerator are in this process
        self._found = {number: plan.here.objects[other] for number, other in plan.pairs.items()}
        self._made: set[int] = set()
        for number, other in plan.pairs.items():
            old = plan.first.nodes[number]
            if old.kind == "Memory" and old.recipe[0] not in ("cpu", "meta"):
                self.devices[old.recipe[0]] = plan.here.nodes[other].recipe[0]

    def run(self) -> None:
        self._hook_optimizers()
        self._prepare()
        for number in self._children_first():
            node, value = self.plan.nodes[number], self.value(Ref(number))
            kind = KINDS[node.kind]
            if kind.in_place and not is_handle(node) and node.kind != "Kept":
                with self._blaming(number):
                    if number in self._made or not self._holds(number, value):
                        kind.fill(value, node, self)
        for action in self.afterwards:
            action()
        if isinstance(self.plan, CorrectedPlan):
            for number, target in self.plan.overlaps:
                self._copy_overlap(self.plan.saved.nodes[number], target)

    def value(self, value: Any) -> Any:
        if type(value) is not Ref:
            return value.target if type(value) is Live else value
        if value not in self.objects:
            with self._blaming(value):
                self.objects[value] = self._obtain(value)
        return self.objects[value]

    def attrs(self, node: Node) -> dict[str, Any]:
        return {name: self.value(value) for name, value in node.attrs.items() if name != POOL}

    def items(self, node: Node) -> list[Any]:
        return list(self.value(node.attrs[POOL]).items if POOL in node.attrs else map(self.value, node.items))

    def take(self, ref: Any, value: Any) -> None:
        """Have this object filled as that node, since its holder cannot be given another."""
        if type(ref) is Ref:
            self._found[ref] = value

    def _hook_optimizers(self) -> None:
        """PyTorch makes a class of optimizers run its step hooks as it first constructs one, which no restore does."""
        for number, node in self.plan.nodes.items():
            if number not in self._found and CLASS in node.attrs and "param_groups" in node.attrs:
                cls = self.value(node.attrs[CLASS])
                if hasattr(cls, "_patch_step_function"):
                    object.__new__(cls)._patch_step_function()

    @contextlib.contextmanager
    def _blaming(self, number: int) -> Iterator[None]:
        try:
            yield
        except Mismatch:
            raise
        except Obstacle as obstacle:
            raise self.plan.fail(number, str(obstacle)) from obstacle
        except Exception as error:
            raise self.plan.fail(number, f"could not be restored ({type(error).__name__}: {error})") from error

    def _obtain(self, number: int) -> Any:
        node = self.plan.nodes[number]
        kind = KINDS[node.kind]
        if number in self._found and node.kind != "Kept":
            found = self._found[number]
            if is_handle(node):
                return found
            if node.kind == "StateDict":
                self.reader.overrides[id(found)] = kind
            present = self.reader.read(found)
            if kind.has_data and node.data is None and (present.digest, present.meta) != (node.digest, node.meta):
                raise self.plan.fail(number, _OTHER_DATA)
            is_alike = present.kind == node.kind
            if is_alike and (kind.fits(present, node) if kind.in_place else self._matches(present, node)):
                return found
            if node.kind == "Variable" and is_alike:  # Keras has just built it, and would not notice another
                raise self.plan.fail(number, f"was saved with the shape {node.meta[0]}, and now has {present.meta[0]}")
        if kind.has_data and node.data is None:
            raise self.plan.fail(number, _OTHER_DATA)
        if kind.needs_recipe and node.recipe is None:
            raise self.plan.fail(number, f"was a {node.title} when the loop began, and this time there is none")
        self._made.add(number)
        return kind.make(node, self)

    def _holds(self, number: int, value: Any) -> bool:
        node = self.plan.nodes[number]
        if node.data is None and KINDS[node.kind].has_data and not node.attrs:
            return True  # its digest was compared when it was found
        return (node.data is None or node.digest is not None) and self._matches(self.reader.read(value), node)

    def _matches(self, present: Node, node: Node) -> bool:
        if (present.meta, present.digest) != (node.meta, node.digest):
            return False
        attrs, items, is_atom = self.attrs(node), self.items(node), self.reader.is_atom
        if present.attrs.keys() != attrs.keys() or len(present.items) != len(items):
            return False
        if KINDS[node.kind].unordered:
            return set(present.items) == set(items)
        pairs = [*zip(present.items, items), *((present.attrs[name], attrs[name]) for name in attrs)]
        return all(one is other or (is_atom(one) and same(one, other)) for one, other in pairs)

    def _prepare(self) -> None:
        """Holders go before what they hold, and layers before the optimizers that need their weights."""
        nodes = self.plan.nodes
        waiting = [number for number in self.plan.saved.nodes if number in nodes]
        waiting = [number for number in waiting if KINDS[nodes[number].kind].build_order]
        held = {ref for number in waiting if nodes[number].kind == "Layer" for ref in nodes[number].refs()}
        while waiting:
            ready = [number for number in waiting if number in self._found]
            unheld = [number for number in waiting if number not in held and number not in self._found]
            batch = sorted(ready + unheld[:1], key=lambda n: KINDS[nodes[n].kind].build_order) or waiting[:1]
            if nodes[batch[0]].kind == "Optimizer":
                batch = [number for number in waiting if nodes[number].kind != "Optimizer"][:1] or batch
            order = KINDS[nodes[batch[0]].kind].build_order
            batch = [number for number in batch if KINDS[nodes[number].kind].build_order == order]
            for number in batch:
                value = self.value(Ref(number))
                with self._blaming(number):
                    if KINDS[nodes[number].kind].prepare(value, nodes[number], self):
                        self._adopt(number, value)
            done = set(batch)
            waiting = [number for number in waiting if number not in done]

    def _adopt(self, start: int, holder: Any) -> None:
        """Take what `prepare` has just made for the objects that the loop once made in the same places."""
        stack, seen = [(start, holder)], {start}
        taken = set(map(id, self._found.values()))
        while stack:
            number, value = stack.pop()
            present = dict(self.reader.read(value).edges())
            for label, ref in self.plan.nodes[number].edges():
                if type(ref) is not Ref or ref in seen or label not in present or self.reader.is_atom(present[label]):
                    continue
                child, node = present[label], self.plan.nodes[ref]
                is_alike = self.reader.kind_of(child).name == node.kind
                if is_alike and ref not in self._found and ref not in self.objects and id(child) not in taken:
                    self._found[ref] = child
                    taken.add(id(child))
                if self._found.get(ref) is child and is_alike and not is_handle(node) and node.kind != "Module":
                    seen.add(ref)
                    stack.append((ref, child))

    def _children_first(self) -> list[int]:
        """Keys must be whole before they are hashed, and arguments before they are passed."""
        nodes, order, seen = self.plan.nodes, [], {ROOT}
        stack = [(ROOT, iter(nodes[ROOT].refs()))]
        while stack:
            child = next((ref for ref in stack[-1][1] if ref not in seen), None)
            if child is None:
                order.append(stack.pop()[0])
            else:
                seen.add(child)
                stack.append((child, iter(nodes[child].refs())))
        return order

    def _copy_overlap(self, node: Node, target: Any) -> None:
        """For such as `losses = np.zeros(epochs)` when there are more epochs now."""
        if node.kind == "Variable" or len(node.meta[0]) != len(target.shape):
            return
        holder = self.plan.saved.nodes[node.attrs["<memory>"]] if node.kind == "Tensor" else node
        if holder.data is None:
            return
        bare = holder.copy()
        bare.attrs = {}
        source = KINDS[bare.kind].make(bare, self)
        KINDS[bare.kind].fill(source, bare, self)
        if node.kind == "Tensor":
            source, target = source.view(node.meta), target.detach()
        part = tuple(slice(min(lengths)) for lengths in zip(source.shape, target.shape))
        target[part] = source[part]


_OTHER_DATA = (
    "holds other data than when the checkpoint was made. It may depend on the time, on the order of files, "
    "or on a generator without a seed"
)
