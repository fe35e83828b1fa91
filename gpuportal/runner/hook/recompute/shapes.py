"""The size of each tensor of a traced step, for the batch that it is really given."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any

from ..keras_fit.call import FitCall

DEFAULT_BATCH = 32  # Keras's
ASSUMED_LENGTH = 128
SOURCES = frozenset({"IteratorGetNext", "MultiDeviceIteratorGetNextFromShard", "OptionalGetValue", "Placeholder"})


class Batch:
    """What is known of a batch where the step reads its own, as in Keras 2 or with steps_per_execution."""

    def __init__(self, size: int | None, examples: list[list[int]]) -> None:
        self._size = size
        self._examples = examples
        self.assumed: set[str] = set()

    @classmethod
    def of_call(cls, call: FitCall) -> Batch:
        """Without reading any of the data, which would change their order."""
        tf, x = sys.modules["tensorflow"], call.given.get("x")
        size, arrays = getattr(x, "batch_size", None), []
        with contextlib.suppress(Exception):
            if isinstance(x, tf.data.Dataset):
                distribute = importlib.import_module("tensorflow.python.data.experimental.ops.distribute")
                size = int(distribute.compute_batch_size(x))
            elif all(hasattr(each, "shape") for each in tf.nest.flatten(x)):
                arrays = [each for each in tf.nest.flatten([x, call.given.get("y")]) if hasattr(each, "shape")]
                size = min(int(call.given.get("batch_size") or DEFAULT_BATCH), int(arrays[0].shape[0]))
        if not isinstance(size, int) or size < 1:
            return cls(None, [])
        size = -(-size // call.model.distribute_strategy.num_replicas_in_sync)
        return cls(size, [[size, *each.shape[1:]] for each in arrays])

    def given(self, shapes: list[list[int]]) -> Batch:
        """The shapes of the step's arguments, if it has any, say more than the call does."""
        shapes = [shape for shape in shapes if shape]
        return Batch(shapes[0][0], shapes) if shapes else Batch(self._size, self._examples)

    def complete(self, shape: Any) -> list[int]:
        for example in self._examples:
            if shape.is_compatible_with(example):
                return example
        lengths = shape.as_list()
        if lengths[0] is None and not self._size:
            self.assumed.add(f"a batch of {DEFAULT_BATCH}")
        if None in lengths[1:]:
            self.assumed.add(f"{ASSUMED_LENGTH} for each length that varies")
        defaults = [self._size or DEFAULT_BATCH, *[ASSUMED_LENGTH] * len(lengths)]
        return [default if length is None else length for length, default in zip(lengths, defaults)]


def sizes(graph: Any, arguments: dict[str, list[int]], batch: Batch) -> dict[str, list[int | None]]:
    """Bytes by op name and output, or None where only running it can tell. `arguments` are shapes by placeholder."""
    shapes = {}
    for op in graph.get_operations():
        for tensor in op.outputs if op.type in SOURCES else ():
            if _has_size(tensor) and not tensor.shape.is_fully_defined():
                if op.name in arguments:
                    shapes[op.name, 0] = arguments[op.name]
                elif tensor.shape.rank:
                    shapes[op.name, tensor.value_index] = batch.complete(tensor.shape)
    if shapes:
        graph = _with_shapes(graph, shapes)
    return {op.name: [_size(tensor) for tensor in op.outputs] for op in graph.get_operations()}


def _with_shapes(graph: Any, shapes: dict[tuple[str, int], list[int]]) -> Any:
    """TensorFlow infers every shape anew as it imports a graph."""
    tf = sys.modules["tensorflow"]
    definition = graph.as_graph_def(add_shapes=True)
    nodes = {node.name: node for node in definition.node}
    for (name, index), shape in shapes.items():
        nodes[name].attr["_output_shapes"].list.shape[index].CopyFrom(tf.TensorShape(shape).as_proto())
    with tf.Graph().as_default() as copy:
        tf.graph_util.import_graph_def(definition, name="")
    return copy


def _has_size(tensor: Any) -> bool:
    return tensor.dtype.name not in ("resource", "string", "variant")


def _size(tensor: Any) -> int | None:
    if not _has_size(tensor):
        return 0
    count = tensor.shape.num_elements()
    if count is not None:
        return int(count * tensor.dtype.size)
    is_shape = tensor.dtype.is_integer and (tensor.shape.rank or 0) <= 1
    return 0 if is_shape or (tensor.op.type.startswith("FusedBatchNorm") and tensor.value_index) else None
