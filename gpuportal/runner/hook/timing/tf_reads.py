"""Time the reads that Keras compiles into its train function: all of Keras 2's, and those of `steps_per_execution`.

Two clock ops on the CPU stand around each read and add to a variable there. No tensor of the step depends on their
values, and neither the GPU nor Python is waited for.
"""

from __future__ import annotations

import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..tf_graphs import internal
from ..wrapping import Method, wrap
from . import stopwatch
from .stopwatch import harmless
from .targets import DATA

CPU = "CPU:0"
SCOPE = "gpuportal_clock"

_clock: _Clock | None = None


class _Clock:
    def __init__(self) -> None:
        tf = sys.modules["tensorflow"]

        def create(value: Any, dtype: Any) -> Any:
            with tf.device(CPU):
                return tf.Variable(value, dtype=dtype, trainable=False)

        with ThreadPoolExecutor(1) as elsewhere:  # out of sight of the trace's variable scope
            self.waited = elsewhere.submit(create, 0, tf.float64).result()
            self.runs = elsewhere.submit(create, True, tf.bool).result()
        self.collected = 0.0
        # With op determinism the clock op raises, and a script may switch that on once its function is traced.
        switch = getattr(internal("framework.config"), "_pywrap_determinism", None)
        if switch:
            wrap(switch, "enable", self._stop)

    def now(self) -> Any:
        tf = sys.modules["tensorflow"]
        return tf.cond(self.runs, tf.timestamp, functools.partial(tf.constant, 0, tf.float64))

    def _stop(self, original: Method, args: Any, kwargs: Any) -> Any:
        with sys.modules["tensorflow"].init_scope():
            self.runs.assign(False)
        return original(*args, **kwargs)


def variables() -> list[Any]:
    """A train function captures these, but they are no part of the training."""
    return [_clock.waited, _clock.runs] if _clock else []


def build(original: Method, args: Any, kwargs: Any) -> Any:
    began = _begin()
    if began is None:
        return original(*args, **kwargs)
    with began.graph.control_dependencies([began]):
        answer = original(*args, **kwargs)
    _end(began)
    return answer


@harmless
def collect() -> None:
    """After a step."""
    watch = stopwatch.current()
    if _clock and watch:
        read = internal("ops.gen_resource_variable_ops").read_variable_op  # `numpy` would go by way of the GPU
        waited = float(read(_clock.waited.handle, _clock.waited.dtype))
        if waited != _clock.collected:
            watch.add(DATA, max(0.0, waited - _clock.collected))
        _clock.collected = waited


@harmless
def _begin() -> Any:
    global _clock
    tf = sys.modules["tensorflow"]
    is_deterministic = getattr(internal("framework.config"), "is_op_determinism_enabled", bool)()
    # A strategy reads once for each of its devices, side by side, and not all of them on this machine.
    if is_deterministic or tf.distribute.has_strategy() or not is_keras_reading():
        return None
    _clock = _clock or _Clock()
    with tf.name_scope(SCOPE), tf.device(CPU):
        return _clock.now()


@harmless
def _end(began: Any) -> None:
    assert _clock
    tf = sys.modules["tensorflow"]
    reads = [op for op in began.graph.get_operations() if op.type.startswith("IteratorGetNext")]
    with tf.name_scope(SCOPE), tf.device(CPU), tf.control_dependencies(reads[-1:]):
        _clock.waited.assign_add(_clock.now() - began, read_value=False)


def is_keras_reading() -> bool:
    """And not a train_step of the script's own, which may be compiled by XLA or differentiated."""
    frame: Any = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith((__name__.partition(".")[0], "tensorflow.")):
        if ".distribute." in frame.f_globals["__name__"]:
            return False
        frame = frame.f_back
    return bool(frame) and str(frame.f_globals.get("__name__")).startswith(("keras.", "tf_keras."))
