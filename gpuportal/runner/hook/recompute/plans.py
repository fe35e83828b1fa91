"""What to recompute in one traced function for one shape of batch, and the function that does so."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Iterator

from ..tf_graphs import internal
from . import dataflow, shapes
from .rewrite import BARRIER, PREFIX, Rewrite
from .segments import Option, Planner
from .variables import Variables

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Part:
    """The ops of one graph on one device."""

    function: str
    variables: int
    planner: Planner


@dataclass(frozen=True)
class Plan:
    choices: tuple[tuple[Part, Option], ...]
    assumed: tuple[str, ...]

    @property
    def plain(self) -> int:
        return max(part.variables + part.planner.plain.peak for part, _ in self.choices)

    @property
    def peak(self) -> int:
        return max(part.variables + option.peak for part, option in self.choices)

    @property
    def variables(self) -> int:
        return max(part.variables for part, _ in self.choices)

    @property
    def ops(self) -> int:
        return max(option.ops for _, option in self.choices)

    @property
    def layers(self) -> tuple[int, int]:
        """How many calls of layers are recomputed, and of how many."""
        return max((option.layers, part.planner.layers) for part, option in self.choices)

    @property
    def has_loops(self) -> bool:
        flows = (part.planner.flow for part, _ in self.choices)
        return any(node.is_forward and node.kind.endswith(("While", "RNNV3")) for flow in flows for node in flow)

    def within(self, limit: float) -> Plan:
        choices = tuple((part, part.planner.choose(limit - part.variables)) for part, _ in self.choices)
        return Plan(choices, self.assumed)


def graphs_with_gradients(name: str, graph: Any) -> dict[str, Any]:
    """By function name. The step may lie inside the function that is called, as with steps_per_execution."""
    graphs = {name: graph, **{_text(key): each.graph for key, each in graph._functions.items()}}
    return {key: each for key, each in graphs.items() if each is not None and dataflow.has_gradients(each)}


def plain_plan(
    graphs: dict[str, Any], top: Any, inputs: list[Any], batch: shapes.Batch, layers: frozenset[str]
) -> Plan:
    given = inputs[: len(top.inputs) - len(top.internal_captures)]
    arguments = {place.op.name: list(each.shape) for place, each in zip(top.inputs, given)}
    batch, variables = batch.given(list(arguments.values())), Variables(inputs)
    parts = []
    for name, graph in graphs.items():
        sizes = shapes.sizes(graph, arguments if graph is top else {}, batch)
        for device, flow in dataflow.flows(graph, sizes, layers).items():
            parts.append(Part(name, variables.size(device), Planner(flow)))
    return Plan(tuple((part, part.planner.plain) for part in parts), tuple(sorted(batch.assumed)))


def register(name: str, plan: Plan) -> list[str]:
    """Add changed copies of the function and of those that it calls to TensorFlow. The last is the one to run."""
    context = internal("eager.context").context()
    added: list[str] = []
    names: dict[tuple[str, bool], str] = {}

    def copy(name: str, is_xla: bool) -> str:
        if (name, is_xla) in names:
            return names[name, is_xla]
        names[name, is_xla] = name
        original = context.get_function_def(name)
        definition = type(original)()
        definition.CopyFrom(original)
        is_compiled = is_xla or _must_compile(definition)
        choices = [(part, option) for part, option in plan.choices if part.function == name and option.segments]
        is_changed = bool(choices)
        for node in definition.node_def:
            for called in _functions(node):
                new = copy(called.name, is_compiled or _must_compile(node))
                is_changed |= new != called.name
                called.name = new
        if choices and is_compiled and not internal("framework.op_def_registry").get(BARRIER):
            raise NotImplementedError("with jit_compile, it needs a newer TensorFlow")
        rewrite = Rewrite(definition, is_compiled)
        for part, option in choices:
            rewrite.recompute(part.planner.flow, option.segments)
        if is_changed:
            names[name, is_xla] = definition.signature.name = f"{name}_{PREFIX}_{next(_numbers)}"
            context.add_function_def(definition)
            added.append(definition.signature.name)
        return names[name, is_xla]

    copy(name, False)
    if not added:
        raise LookupError("the step is not among the functions that Keras calls")
    return added


def _functions(node: Any) -> Iterator[Any]:
    if node.op.endswith(("Call", "If", "While", "Case")):
        for value in node.attr.values():
            if value.HasField("func"):
                yield value.func
            elif value.HasField("list"):
                yield from value.list.func


def _must_compile(holder: Any) -> bool:
    return "_XlaMustCompile" in holder.attr and bool(holder.attr["_XlaMustCompile"].b)


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name
