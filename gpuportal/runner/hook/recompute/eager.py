"""With run_eagerly there is no graph to change. A step that runs none of the script's code can be given one unseen."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
import weakref
from typing import Any, Iterator, Mapping

from ..wrapping import Method, wrap
from . import calls
from .budget import Budget

AS_GRAPH = " For that, the step runs as a graph in spite of run_eagerly."
LIBRARIES = ("builtins", "functools", "keras", "numpy", "tensorflow")
UNUSED_IN_STEP = frozenset({"history", "train_function", "test_function", "predict_function", "_eval_epoch_iterator"})
_traces: weakref.WeakKeyDictionary[Budget, tuple[list[Any], Any]] = weakref.WeakKeyDictionary()


def obstacle(budget: Budget) -> str | None:
    """Why this eager fit cannot be given a graph, if so."""
    tf, model = sys.modules["tensorflow"], budget.call.model
    if tf.config.functions_run_eagerly():
        return "the script calls run_functions_eagerly"
    if budget.call.is_keras_2 or model.distribute_strategy.num_replicas_in_sync > 1:
        return "with Keras 2 or several replicas it needs a model that is compiled without run_eagerly"
    for _, part in _parts(model):
        kind = part if isinstance(part, (types.FunctionType, types.MethodType)) else type(part)
        if callable(part) and _package(kind) not in LIBRARIES:
            return f"the model is compiled with run_eagerly, and its step runs the script's own {kind.__name__}"
    return None


@functools.lru_cache(maxsize=None)
def install(model_class: Any) -> None:
    wrap(model_class, "train_step", _train_step)


def _train_step(original: Method, args: Any, kwargs: Any) -> Any:
    budget, tf = calls.current.budget, sys.modules["tensorflow"]
    if not (budget and budget.may_trace and budget.call.model is args[0] and tf.executing_eagerly()) or kwargs:
        return original(*args, **kwargs)
    model, data = args
    budget.has_step = True
    try:
        function = _traced(budget, original, model).get_concrete_function(data)
        step = calls.step_of(function, budget)
        if step:
            given = [each for each in tf.nest.flatten(data, expand_composites=True) if tf.is_tensor(each)]
            step.prepare(budget, [*given, *function.captured_inputs])
    except Exception as error:
        budget.may_trace, step = False, None
        budget.tell_fault(error)
    if step and step.plan:
        budget.tell(step.plan, AS_GRAPH if step.plan.ops else "")
    return function(data) if step and step.plan and step.plan.ops else original(model, data)


def _traced(budget: Budget, original: Method, model: Any) -> Any:
    """An eager step obeys at once when a callback sets a Dropout's rate or freezes a layer, so that traces anew."""
    settings = [
        (name, part)
        for name, part in _parts(model)
        if isinstance(part, (int, float, str)) and name != "built" and (name[:1] != "_" or name == "_trainable")
    ]
    if budget not in _traces or _traces[budget][0] != settings:
        step = functools.partial(original, model)
        _traces[budget] = (settings, sys.modules["tensorflow"].function(step, autograph=False, reduce_retracing=True))
    return _traces[budget][1]


def _parts(model: Any) -> Iterator[tuple[str, Any]]:
    """All that the model reaches through Keras's objects and containers, each with the name of its attribute."""
    seen, pending = set(), [("", model)]
    while pending:
        name, part = pending.pop()
        yield name, part
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, Mapping):
            pending += [(name, each) for each in part.values()]
        elif isinstance(part, (list, tuple)):
            pending += [(name, each) for each in part]
        elif isinstance(part, functools.partial):
            pending.append((name, part.func))
        elif _package(type(part)) == "keras":
            with contextlib.suppress(TypeError):
                pending += [(key, each) for key, each in vars(part).items() if key not in UNUSED_IN_STEP]


def _package(kind: Any) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]
