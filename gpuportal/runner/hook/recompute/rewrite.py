"""Add the twins of a plan's forward ops to a copy of the traced function's definition."""

from __future__ import annotations

from typing import Any, Iterable

from .dataflow import TAPE, Node, Value
from .segments import Segment

PREFIX = "gpuportal_recomputed"
BARRIER = "XlaOptimizationBarrier"


class Rewrite:
    """Twins must wait for the backward pass, and must not look like their originals, or an optimiser merges the two.

    A control edge does both. XLA ignores those, so there the twins' inputs pass a barrier together with a gradient.
    """

    def __init__(self, definition: Any, is_xla: bool) -> None:
        self._definition = definition
        self._is_xla = is_xla
        self._nodes = {node.name: node for node in definition.node_def}
        self._count = 0

    def recompute(self, flow: list[Node], segments: Iterable[Segment]) -> None:
        ordered = sorted(segments, key=lambda segment: segment.place)
        places = [0, *(segment.place for segment in ordered), len(flow)]
        gates: list[str] = []
        for number, segment in enumerate(ordered):
            self._count += 1
            scope = f"{PREFIX}_{self._count}"
            twins = self._add_twins(segment, scope)
            if self._is_xla:
                self._add_barrier(flow, segment, twins, scope)
                continue
            gate = self._add(scope, "NoOp", flow[segment.place])
            gate.input.extend([*gates, *(f"^{each.name}" for each in _last(flow[places[number] : segment.place]))])
            gates = [f"^{scope}"]
            for node, twin in twins.items():
                if not any(map(segment.drops, node.inputs)):
                    twin.input.extend(gates)
            for node in filter(_could_run_early, flow[segment.place : places[number + 2]]):
                self._find(node).input.extend(gates)

    def _add_twins(self, segment: Segment, scope: str) -> dict[Node, Any]:
        twins = {}
        for node in segment.twins:
            original = self._find(node)
            twins[node] = twin = self._definition.node_def.add()
            twin.CopyFrom(original)
            twin.name = f"{scope}/{node.name}"
            del twin.input[len(node.inputs) :]
            for index, value in enumerate(node.inputs):
                if segment.drops(value):
                    twin.input[index] = f"{scope}/{original.input[index]}"
        for node, index in segment.uses:
            inputs = self._find(node).input
            inputs[index] = f"{scope}/{inputs[index]}"
        return twins

    def _add_barrier(self, flow: list[Node], segment: Segment, twins: dict[Node, Any], scope: str) -> None:
        passing = [
            (twin, index, value)
            for node, twin in twins.items()
            for index, value in enumerate(node.inputs)
            if not segment.drops(value) and _may_pass(node, value)
        ]
        # XLA takes what nothing reads out of a barrier, so the rest of the backward pass reads the gradient from it.
        passing += [(self._find(node), index, node.inputs[index]) for node, index in _gradient(flow, segment.place)]
        sources = {reader.input[index]: value for reader, index, value in passing}
        if sources:
            barrier = self._add(scope, BARRIER, flow[segment.place])
            barrier.input.extend(sources)
            barrier.attr["T"].list.type.extend(value.dtype.as_datatype_enum for value in sources.values())
            outputs = {source: f"{scope}:output:{number}" for number, source in enumerate(sources)}
            for reader, index, _ in passing:
                reader.input[index] = outputs[reader.input[index]]

    def _add(self, name: str, kind: str, beside: Node) -> Any:
        return self._definition.node_def.add(name=name, op=kind, device=self._find(beside).device)

    def _find(self, node: Node) -> Any:
        found = self._nodes.get(node.name)
        if found is None or found.op != node.kind:
            raise LookupError(f"the traced function has no {node.kind} named {node.name}")
        return found


def _last(nodes: list[Node]) -> list[Node]:
    """Once these have run, so have all that work on large tensors, the weights' gradients included."""
    heavy = [node for node in nodes if node.is_pure and any(each.is_large for each in (*node.reads, *node.outputs))]
    followed = {value.maker for node in heavy for value in node.inputs}
    return [node for node in heavy if node not in followed]


def _could_run_early(node: Node) -> bool:
    """A large part of a gradient that waits for no large gradient, as an activity regularizer's does."""
    waits = any(value.maker.is_backward and value.is_large for value in node.inputs)
    return node.is_backward and node.is_pure and not waits and any(value.is_large for value in node.outputs)


def _may_pass(node: Node, value: Value) -> bool:
    """XLA must know shapes and axes as it compiles, and cannot see through a barrier."""
    if value.maker.is_constant:
        return False
    is_seed = node.kind.startswith("Stateless") and value is not node.inputs[0]
    return bool(value.dtype.is_floating or value.dtype.is_bool or (value.dtype.is_integer and is_seed))


def _gradient(flow: list[Node], place: int) -> list[tuple[Node, int]]:
    """The reads, from this place on, of the gradient that was computed last before it."""
    for maker in reversed(flow[:place]):
        for value in maker.outputs:
            if maker.is_backward and value.is_large and value.dtype.is_floating and not maker.is_constant:
                later = [node for node in value.buffer.readers if node.device == maker.device and node.place >= place]
                reads = [(node, i) for node in dict.fromkeys(later) for i, v in enumerate(node.reads) if v is value]
                if any(node.name.startswith((TAPE, "AddN")) for node, _ in reads):  # not by the optimizer alone
                    return reads
    return []
