"""With run_eagerly there is no graph to change. A step that runs none of the script's code can be given one unseen."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import sys
import types
import weakref
from typing import Any, Iterator, Mapping

from ..wrapping import Method, wrap
from . import calls
from .budget import Budget
from .step import Step

AS_GRAPH = " For that, the step runs as a graph in spite of run_eagerly."
LIBRARIES = ("builtins", "functools", "keras", "numpy", "tensorflow")
UNUSED_IN_STEP = frozenset({"history", "train_function", "test_function", "predict_function", "_eval_epoch_iterator"})
_traces: weakref.WeakKeyDictionary[Budget, _Trace] = weakref.WeakKeyDictionary()


def obstacle(budget: Budget) -> str | None:
    """Why this eager fit cannot be given a graph, if so."""
    tf, model = sys.modules["tensorflow"], budget.call.model
    if tf.config.functions_run_eagerly():
        return "the script calls run_functions_eagerly"
    if budget.call.is_keras_2 or model.distribute_strategy.num_replicas_in_sync > 1:
        return "with Keras 2 or several replicas it needs a model that is compiled without run_eagerly"
    for _, part in _parts(model, []):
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
        trace = _traces[budget] = _traces.get(budget) or _Trace(functools.partial(original, model), model)
        function, step = trace.plan(budget, data)
        if step and step.plan and step.plan.ops and trace.renew():  # a step that fits runs eagerly anyway
            function, step = trace.plan(budget, data)
    except Exception as error:
        budget.may_trace, step = False, None
        budget.tell_fault(error)
    if step and step.plan:
        budget.tell(step.plan, AS_GRAPH if step.plan.ops else "")
    return function(data) if step and step.plan and step.plan.ops else original(model, data)


class _Trace:
    """An eager step obeys at once when a callback sets a Dropout's rate or freezes a layer, so that traces anew."""

    def __init__(self, step: Method, model: Any) -> None:
        self.function: Any = None
        self._step, self._model = step, model
        self._settings: list[tuple[str, Any]] | None = None
        self._holders: list[Any] = []
        self._held: list[Any] = []
        self.renew()

    def renew(self) -> bool:
        """Whether it had to. The model is walked only if one of its attributes or items is another object by now."""
        held = self._look()
        if self._holders and len(held) == len(self._held) and all(map(operator.is_, held, self._held)):
            return False
        self._holders = []
        settings = [
            (name, part)
            for name, part in _parts(self._model, self._holders)
            if isinstance(part, (int, float, str)) and name != "built" and (name[:1] != "_" or name == "_trainable")
        ]
        self._held = self._look()
        if settings == self._settings:
            return False
        self._settings = settings
        self.function = sys.modules["tensorflow"].function(self._step, autograph=False, reduce_retracing=True)
        return True

    def plan(self, budget: Budget, data: Any) -> tuple[Any, Step | None]:
        tf = sys.modules["tensorflow"]
        function = self.function.get_concrete_function(data)
        step = calls.step_of(function, budget)
        if step:
            given = [each for each in tf.nest.flatten(data, expand_composites=True) if tf.is_tensor(each)]
            step.prepare(budget, [*given, *function.captured_inputs])
        return function, step

    def _look(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._holders))


def _parts(model: Any, holders: list[Any]) -> Iterator[tuple[str, Any]]:
    """All that the model reaches through Keras's objects and containers, each with the name of its attribute.

    `holders` gets a live view of what each of those holds.
    """
    seen, pending = set(), [("", model)]
    while pending:
        name, part = pending.pop()
        yield name, part
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, Mapping):
            pending += [(name, each) for each in part.values()]
            holders.append(part.values())
        elif isinstance(part, (list, tuple)):
            pending += [(name, each) for each in part]
            holders.append(part)
        elif isinstance(part, functools.partial):
            pending.append((name, part.func))
        elif _package(type(part)) == "keras":
            with contextlib.suppress(TypeError):
                pending += [(key, each) for key, each in vars(part).items() if key not in UNUSED_IN_STEP]
                holders.append(vars(part).values())


def _package(kind: Any) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]
