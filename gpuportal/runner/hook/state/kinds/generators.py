"""Generators. Where one stands in its code cannot be set, so most are restorable only while they stand still."""

from __future__ import annotations

import dis
import gc
import inspect
import itertools
import operator
import sys
import types
from typing import TYPE_CHECKING, Any

from ..errors import Obstacle
from ..nodes import Node
from .base import KINDS, Kind
from .code import Namespace, Variables

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader


def _held(generator: Any) -> list[Any]:
    """The collector also sees the iterators of the generator's own loops, which no variable holds."""
    frame = generator.gi_frame
    shown, internal = frame.f_locals, (types.FrameType, types.CodeType)
    held = gc.get_referents(generator if sys.version_info >= (3, 11) else frame)
    return [each for each in held if not issubclass(type(each), internal) and each is not shown]


def _has_one_stop(code: types.CodeType) -> bool:
    operations = [each.opname for each in dis.get_instructions(code)]
    return sum(name.startswith("YIELD_") for name in operations) == 1 and not any("WITH_" in n for n in operations)


class Suspended(Kind):
    fixed = needs_recipe = True

    def refine(self, value: Any, reader: Reader) -> Kind:
        if value.gi_frame is None:
            return KINDS["Finished"]
        code = value.gi_code
        is_simple = reader.place.holds_code(code.co_filename) and code.co_name != "<genexpr>"
        return KINDS["Feed"] if is_simple and reader.once(code, lambda: _has_one_stop(code)) else self

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(items=_held(value), meta=value.gi_frame.f_lasti)

    def recipe(self, value: Any, reader: Reader) -> Any:
        raise Obstacle("is a generator that is still open at the end of an epoch")


class Feed(Namespace):
    """A generator with one `yield`, as in `while True: yield from loader`.

    One step takes it to the only place where it can wait. Its variables and its loops' iterators are then set.
    """

    build_order = 1
    recipe = Suspended.recipe

    def read(self, value: Any, reader: Reader) -> Node:
        variables = Variables(value.gi_frame).read()
        loops = [each for each in _held(value) if hasattr(type(each), "__next__")]
        for variable in variables.values():  # each variable accounts for one reference
            at = next((at for at, each in enumerate(loops) if each is variable), None)
            if at is not None:
                del loops[at]
        return Node(variables, loops, meta=inspect.getgeneratorstate(value) != inspect.GEN_CREATED)

    def can_move(self, loops: list[Node], first: Node) -> bool:
        """A count can only be moved forward, so it must start from the beginning."""
        return all(loop.kind == "Batches" or (loop.title == "range_iterator" and not first.meta) for loop in loops)

    def prepare(self, value: Any, node: Node, rebuild: Rebuild) -> bool:
        if node.meta and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
            next(value)  # whatever this changes is restored afterwards
        for ref, loop in zip(node.items, self.read(value, rebuild.reader).items):
            rebuild.take(ref, loop)
            if type(loop).__name__ == "range_iterator" and ref in rebuild.plan.nodes:
                wanted = KINDS["Reduced"].make(rebuild.plan.nodes[ref], rebuild)
                steps = max(0, operator.length_hint(loop) - operator.length_hint(wanted))
                next(itertools.islice(loop, steps, steps), None)
        return False

    def write(self, value: Any, name: str, item: Any) -> None:
        Variables(value.gi_frame).write(name, item)


class Finished(Kind):
    in_place = has_identity = False

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        generator = (item for item in [None])
        generator.close()
        return generator
