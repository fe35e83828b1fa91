"""What lives in a compiled model's train function, from one fit call to the next."""

from __future__ import annotations

import sys
from typing import Any

from ..tf_graphs import internal
from ..tf_kernels import Kernels
from ..timing import tf_reads
from . import variables

SMALL_ITEMS = 10_000


class Compiled:
    """Its variables are those that a step uses beside the model's and the optimizers', known once a step has run.

    Such as metrics, the copies that replicas keep for themselves, a tf.random.Generator or a global weight of the loss.
    """

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self.has_run = False
        self._handles: list[tuple[Any, Any]] = []

    @staticmethod
    def of(model: Any) -> Compiled | None:
        return getattr(getattr(model, "train_function", None), "_gpuportal", None)

    def attach(self, model: Any) -> None:
        model.train_function._gpuportal = self

    def note_first_step(self, model: Any) -> None:
        tf = sys.modules["tensorflow"]
        held = [each for group in variables.groups(model).values() for each in group]
        held += [*variables.shared_seed_state(), *self.kernels.counters(), *tf_reads.variables()]
        known = {id(part.handle) for each in held if not variables.is_per_replica(each) for part in _parts(each)}
        metrics = [variable for metric in model.metrics for variable in metric.variables]
        found = [(part.handle, True) for variable in metrics for part in _parts(variable)]
        for function in self.kernels.ran:
            analysis = internal("framework.auto_control_deps_utils")
            only_read = set(analysis.get_read_only_resource_input_indices_graph(function.graph))
            first = len(function.graph.inputs) - len(function.captured_inputs)
            found += [(each, index not in only_read) for index, each in enumerate(function.captured_inputs, first)]
        for handle, is_written in found:
            if handle.dtype != tf.resource or id(handle) in known:
                continue
            known.add(id(handle))
            data = internal("ops.resource_variable_ops").get_eager_safe_handle_data(handle)
            if data is None or len(data.shape_and_type) != 1:  # a table, say
                continue
            dtype, shape = tf.as_dtype(data.shape_and_type[0].dtype), tf.TensorShape(data.shape_and_type[0].shape)
            is_wanted = is_written or (shape.num_elements() or 0) <= SMALL_ITEMS
            if is_wanted and dtype not in (tf.string, tf.variant, tf.resource) and _is_variable(handle, dtype):
                self._handles.append((handle, dtype))
        self.has_run = True

    def read(self) -> list[Any]:
        return variables.read([_read(handle, dtype) for handle, dtype in self._handles])

    def fits(self, values: list[Any]) -> bool:
        return [each.shape for each in values] == [each.shape for each in self.read()]

    def assign(self, values: list[Any]) -> None:
        tf = sys.modules["tensorflow"]
        for (handle, dtype), value in zip(self._handles, values):
            with tf.device(handle.device):
                tf.raw_ops.AssignVariableOp(resource=handle, value=tf.constant(value.astype(dtype.as_numpy_dtype)))
        variables.verify(self.read(), values, "the train step's other variables")


def _parts(variable: Any) -> list[Any]:
    variable = variables.native(variable)
    return list(getattr(variable, "values", [variable]))


def _read(handle: Any, dtype: Any) -> Any:
    tf = sys.modules["tensorflow"]
    with tf.device(handle.device):
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def _is_variable(handle: Any, dtype: Any) -> bool:
    try:
        _read(handle, dtype)
    except sys.modules["tensorflow"].errors.OpError:
        return False
    return True
