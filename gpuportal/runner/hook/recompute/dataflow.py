"""A traced train step as a list of ops in the order in which they should run, with the sizes of their tensors."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Iterable, Iterator

TAPE = "gradient_tape/"  # the scope in which GradientTape builds its ops
SMALL_BYTES = 256
SHRINKAGE = 16  # a result this many times smaller than its input, such as a batch's mean, is cheaper to keep
ALIASES = frozenset({"EnsureShape", "ExpandDims", "Identity", "IdentityN", "Reshape", "Squeeze", "StopGradient"})
SHAPE_READERS = frozenset({"Rank", "Shape", "ShapeN", "Size"})
OPAQUE = frozenset({"Const", "Placeholder", "StatelessCase", "StatelessIf", "StatelessWhile", "PyFuncStateless"})
# Their gradients look for the input that equals the result, so a twin that rounded differently would give NaN.
_SELECTS = re.compile(r"(Unsorted)?(Segment)?(Max|Min)(V2)?")
_SUFFIX = re.compile(r"_\d+$")


class Value:
    """One output of an op. Values that share memory have one `buffer`, which holds the facts about that memory."""

    def __init__(self, maker: Node, index: int, dtype: Any, size: int) -> None:
        self.maker = maker
        self.index = index
        self.dtype = dtype
        self.size = size
        self.buffer = self
        self.readers: list[Node] = []
        self.is_pinned = False  # never dropped
        self.is_saved = False  # read by a gradient
        self.last_forward = self.last = 0  # the places of its last readers

    @property
    def is_large(self) -> bool:
        return self.buffer.size > SMALL_BYTES


@dataclass(eq=False)
class Node:
    name: str
    kind: str
    device: str
    layer: str
    is_pure: bool
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    is_backward: bool = False
    is_forward: bool = False  # a gradient depends on it
    is_constant: bool = False  # given the batch's shape
    place: int = 0

    @property
    def reads(self) -> list[Value]:
        return [] if self.kind in SHAPE_READERS else self.inputs


def has_gradients(graph: Any) -> bool:
    return any(op.name.startswith(TAPE) for op in graph.get_operations())


def flows(graph: Any, sizes: dict[str, list[int | None]], layers: frozenset[str]) -> dict[str, list[Node]]:
    """The ops of each device that computes gradients. A step on one device has one list, under the empty name."""
    roots = [*(each.op for each in graph.outputs), *graph.control_outputs]
    needed = set(_postorder(roots, _before))
    ops = list(_postorder([op for op in graph.get_operations() if op in needed], _before))
    nodes: dict[Any, Node] = {}
    for op in ops:
        nodes[op] = _node(op, nodes, sizes[op.name], layers)
    taped = [node for node in nodes.values() if node.name.startswith(TAPE)]
    for node in _postorder(taped, _makers):
        node.is_forward = not node.is_backward
    order = _in_running_order(nodes)
    devices = sorted({node.device for node in taped if any(each.is_large for each in node.outputs)})
    if len(devices) < 2:
        return {"": _measured(order)}
    return {device: _measured([node for node in order if node.device == device]) for device in devices}


def _node(op: Any, nodes: dict[Any, Node], sizes: list[int | None], layers: frozenset[str]) -> Node:
    is_pure = not (op._is_stateful or op.type in OPAQUE)
    node = Node(op.name, op.type, op.device.rpartition("device:")[2], _layer(op.name, layers), is_pure)
    node.inputs = [nodes[each.op].outputs[each.value_index] for each in op.inputs]
    # A custom gradient has no scope of its own, and may only wait for the incoming gradient.
    before = [*_makers(node), *(nodes[each] for each in op.control_inputs if not op._is_stateful)]
    node.is_backward = op.name.startswith(TAPE) or any(each.is_backward for each in before)
    is_derived = is_pure and all(each.is_constant for each in _makers(node))
    node.is_constant = op.type == "Const" or op.type in SHAPE_READERS or is_derived
    largest = max((each.buffer.size for each in node.inputs), default=0)
    is_drawn = any("Random" in each.kind and not each.is_pure for each in _makers(node))
    for index, (tensor, size) in enumerate(zip(op.outputs, sizes)):
        value = Value(node, index, tensor.dtype, largest if size is None else size)
        if op.type in ALIASES:
            value.buffer = node.inputs[index].buffer
            if size is not None and value.buffer.size and value.buffer.maker.kind == "Sum":
                value.buffer.size = size  # a broadcast's gradient, whose axes are only known as it runs
        elif op.type == "ReadVariableOp":  # the variable's own memory
            value.size = 0
        is_cheap = value.size * SHRINKAGE <= largest or (is_drawn and value.size < largest)
        value.is_pinned = is_cheap or not (is_pure and value.is_large)
        node.outputs.append(value)
    for value in node.inputs:
        value.buffer.readers.append(node)
    if _SELECTS.fullmatch(op.type):
        node.inputs[0].buffer.is_pinned = True
    return node


def _in_running_order(nodes: dict[Any, Node]) -> list[Node]:
    """The order of the trace, but with each activation's gradient put off until something needs it.

    The tape may begin with the gradients of all activity regularizers, which would need every activation at once.
    """
    readers = [
        node
        for node in nodes.values()
        if node.is_backward and any(each.maker.is_forward and each.is_large for each in node.reads)
    ]
    earlier = _postorder([maker for node in readers for maker in _makers(node)], _makers)
    put_off = {node for node in earlier if node.is_backward}
    before = {node: [nodes[each] for each in _before(op)] for op, node in nodes.items()}
    depth: dict[Node, int] = {}
    for node, others in before.items():
        others.sort(key=depth.__getitem__, reverse=True)
        depth[node] = 1 + max((depth[each] for each in others if each.is_backward), default=0)
    return list(_postorder([node for node in nodes.values() if node not in put_off], before.__getitem__))


def _measured(flow: list[Node]) -> list[Node]:
    members = set(flow)
    for place, node in enumerate(flow):
        node.place = place
    for node in flow:
        for value in node.outputs:
            readers = [each for each in value.readers if each.reads]
            local = [each for each in readers if each in members]
            value.is_pinned |= len(local) < len(readers)
            value.is_saved = node.is_forward and any(each.is_backward for each in local)
            value.last_forward = max((each.place for each in local if not each.is_backward), default=node.place)
            value.last = max((each.place for each in local), default=node.place)
            if node.kind in ("Const", "Placeholder"):
                value.last = len(flow) - 1
    return flow


def _layer(name: str, layers: frozenset[str]) -> str:
    """The scope of the innermost layer's call. TensorFlow numbers the scopes that it has seen before."""
    scopes = name.split("/")[:-1]
    while scopes and scopes[-1] not in layers and _SUFFIX.sub("", scopes[-1]) not in layers:
        scopes.pop()
    return "/".join(scopes)


def _before(op: Any) -> list[Any]:
    return [*(each.op for each in op.inputs), *op.control_inputs]


def _makers(node: Node) -> list[Node]:
    return [each.maker for each in node.inputs]


def _postorder(roots: Iterable[Any], before: Any) -> Iterator[Any]:
    """Each after all that it depends on. Graphs are deeper than Python's stack."""
    seen = set()
    stack: list[tuple[Any, Iterator[Any]]] = [(None, iter(roots))]
    while stack:
        for each in stack[-1][1]:
            if each not in seen:
                seen.add(each)
                stack.append((each, iter(before(each))))
                break
        else:
            done = stack.pop()[0]
            if stack:
                yield done
