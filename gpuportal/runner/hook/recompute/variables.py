"""The variables that a traced step is given: their memory, and a copy with which to undo a step that failed."""

from __future__ import annotations

import sys
from typing import Any

from ..tf_graphs import internal
from . import host

HOST_SHARE = 0.5  # of its free memory: the step and its input need some too


class Variables:
    def __init__(self, inputs: list[Any]) -> None:
        tf = sys.modules["tensorflow"]
        self._found = []
        for handle in {id(each): each for each in inputs if each.dtype == tf.resource}.values():
            data = internal("ops.resource_variable_ops").get_eager_safe_handle_data(handle)
            if data is None or len(data.shape_and_type) != 1:
                continue
            dtype, shape = tf.as_dtype(data.shape_and_type[0].dtype), tf.TensorShape(data.shape_and_type[0].shape)
            if dtype not in (tf.resource, tf.string, tf.variant):
                self._found.append((handle, dtype, (shape.num_elements() or 0) * dtype.size))

    def size(self, device: str) -> int:
        return sum(size for handle, _, size in self._found if handle.device.endswith(device))

    def copy(self) -> list[Any] | None:
        """In the host's memory. None if there is no room for it, or one is not a variable after all."""
        tf, values = sys.modules["tensorflow"], []
        if self.size("") > HOST_SHARE * host.free_bytes():
            return None
        try:
            for handle, dtype, _ in self._found:
                with tf.device(handle.device):
                    values.append(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype).numpy())
        except (MemoryError, tf.errors.OpError):
            return None
        return values

    def restore(self, values: list[Any]) -> None:
        tf = sys.modules["tensorflow"]
        for (handle, dtype, _), value in zip(self._found, values):
            with tf.device(handle.device):
                tf.raw_ops.AssignVariableOp(resource=handle, value=tf.constant(value, dtype))
