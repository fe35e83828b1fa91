"""Decide what to copy out of a walk, and find now whatever could not be restored later."""

from __future__ import annotations

import dis
import types
from typing import Any

from .errors import Obstacle
from .kinds import tensors
from .kinds.base import KINDS, names_in
from .kinds.code import address_of
from .kinds.generators import Feed
from .nodes import ROOT, Graph, Node, Ref
from .walk import Reader, Walk

# Unchanged data up to these sizes is stored, so that a new process need not have come to the same.
SMALL = 1 << 20
ALL_SMALL = 4 << 20


class Capture:
    def __init__(self, entry: Walk, walk: Walk, reader: Reader, unchanged: dict[int, bytes]) -> None:
        self._entry, self._walk, self._reader = entry, walk, reader
        self._unchanged = unchanged  # kept from one capture to the next
        self._room = ALL_SMALL - sum(map(len, unchanged.values()))
        self.data: dict[int, bytes] = {}
        self.obstacles = dict(walk.failures)
        for number in walk.nodes:
            if number not in walk.failures:
                try:
                    self._take(number)
                except Obstacle as obstacle:
                    self.obstacles[number] = str(obstacle)
                except Exception as error:
                    self.obstacles[number] = f"cannot be copied ({error!r})"
        tensors.find_lenders(walk.nodes, walk.objects, entry.nodes)
        self._check_new_layers()

    def _take(self, number: int) -> None:
        node, first, value = self._walk.nodes[number], self._entry.nodes.get(number), self._walk.objects[number]
        kind = KINDS[node.kind]
        if first is None and kind.needs_recipe:
            node.recipe = kind.recipe(value, self._reader)
        elif node.kind == "Named":  # the new process may not have it in the same place
            node.recipe = self._address(value)
        elif first is not None and self._is_fixed(node, first) and self._has_moved(number, set()):
            raise Obstacle(_advanced(node.kind, node.title))
        if not kind.has_data:
            return
        if first is None or node.digest is None or (first.digest, first.meta) != (node.digest, node.meta):
            self.data[number] = kind.dump(value)
        elif number in self._unchanged:
            self.data[number] = self._unchanged[number]
        elif node.size <= min(SMALL, self._room) or node.size <= 64 or "Random" in node.kind:
            self.data[number] = self._unchanged[number] = kind.dump(value)
            self._room -= node.size

    def _address(self, value: Any) -> Any:
        key, known = ("address", id(value)), self._reader.lasting
        if key not in known:
            known[key] = address_of(value)
        return known[key]

    def _is_fixed(self, node: Node, first: Node) -> bool:
        kind = KINDS[node.kind]
        if isinstance(kind, Feed):
            return not kind.can_move([self._walk.nodes[ref] for ref in node.items], first)
        return kind.fixed

    def _has_moved(self, number: int, seen: set[int]) -> bool:
        """Whether the object differs from the entry's in a way that only a new object could restore."""
        node, first = self._walk.nodes[number], self._entry.nodes.get(number)
        if first is None or not node.equals(first):
            return True
        seen.add(number)
        inner = [ref for ref in node.refs() if ref not in seen and not KINDS[self._walk.nodes[ref].kind].in_place]
        return any(self._has_moved(ref, seen) for ref in inner)

    def _check_new_layers(self) -> None:
        nodes = self._walk.nodes
        built = ("Layer", "Optimizer")
        bare = [n for n, node in nodes.items() if node.kind in built and (node.recipe or {}).get("config", 1) is None]
        holders = self._walk.holders() if bare else {}
        for number in bare:
            if not any(nodes[holder].kind in built for holder in holders[number]):
                self.obstacles[number] = f"is a {nodes[number].title} without a config that was made inside the loop"


def _advanced(kind: str, title: str) -> str:
    if kind == "Given":
        return "holds an object that has to be replaced, and is not a variable of that name"
    what = "an iterator over a DataLoader" if kind == "Prefetching" else f"a {title}"
    return f"is {what} that advances from one epoch to the next"


def names_used_from(frame: Any) -> set[str]:
    """The names in the loop and in what follows it."""
    code = frame.f_code
    later = [each for each in dis.get_instructions(code) if each.offset >= frame.f_lasti]
    # The loop's own expression comes just before, and a loop around it may lead back to earlier lines.
    back = [each.argval for each in later if "JUMP" in each.opname and isinstance(each.argval, int)]
    start = min([frame.f_lasti, *back, *(at for at, line in dis.findlinestarts(code) if line == frame.f_lineno)])
    names: set[str] = set()
    for each in dis.get_instructions(code):
        for value in each.argval if type(each.argval) is tuple else (each.argval,):
            if isinstance(value, types.CodeType):
                names |= names_in(value)
            elif isinstance(value, str) and each.offset >= start:
                names.add(value)
    return names


def names_in_functions(walk: Walk, reader: Reader) -> set[str]:
    codes = [value.__code__ for value in walk.objects.values() if type(value) is types.FunctionType]
    return {name for code in codes if reader.place.holds_code(code.co_filename) for name in names_in(code)}


def within_reach(graph: Graph, names: set[str]) -> set[int]:
    """The nodes that code can get at if it mentions only these names."""
    if names & {"globals", "locals", "eval", "exec"}:
        return set(graph.nodes)
    found: set[int] = {ROOT}
    stack: list[int] = [ROOT]
    while stack:
        number = stack.pop()
        node = graph.nodes[number]
        by_name = number != ROOT and node.kind in ("Namespace", "Module")
        for label, value in node.edges():
            if type(value) is Ref and value not in found and (not by_name or label in names):
                found.add(value)
                stack.append(value)
    return found
