"""Stand between Keras and TensorFlow's runtime, at the moment when a traced train step is run."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from typing import Any

from ..keras_fit.portable import KERAS_PACKAGES
from ..tf_graphs import internal
from ..wrapping import Method, wrap
from . import plans
from .budget import Budget
from .step import Step


class _Calls(threading.local):
    budget: Budget | None = None  # of the fit call that this thread is in


current = _Calls()
_steps: weakref.WeakKeyDictionary[Any, Step | None] = weakref.WeakKeyDictionary()
_redirects: dict[str, Any] = {}


@functools.lru_cache(maxsize=1)
def install() -> None:
    wrap(internal("eager.function").ConcreteFunction, "_call_flat", _call)
    wrap(internal("eager.execute"), "execute", _execute)


def step_of(function: Any, budget: Budget) -> Step | None:
    """None for a function that is no train step."""
    if function not in _steps:
        _steps[function] = None
        try:
            if _is_called_by_fit():
                budget.has_function = True
                graphs = plans.graphs_with_gradients(function.name.decode(), function.graph)
                _steps[function] = Step(function, graphs) if graphs else None
        except Exception as error:
            budget.has_step = True
            budget.tell_fault(error)
    return _steps[function]


def _call(original: Method, args: Any, kwargs: Any) -> Any:
    budget = current.budget
    step = step_of(args[0], budget) if budget and internal("eager.context").executing_eagerly() else None
    if budget is None or step is None:
        return original(*args, **kwargs)
    _redirects[step.name] = (step, budget)
    try:
        return original(*args, **kwargs)
    finally:
        _redirects.pop(step.name, None)


def _execute(original: Method, args: Any, kwargs: Any) -> Any:
    """Only the name of the function changes, so all that lies above, the runner's other hooks too, sees Keras's own."""
    if not args or args[0] not in _redirects:
        return original(*args, **kwargs)
    step, budget = _redirects[args[0]]
    budget.has_step = True
    inputs = list(kwargs["inputs"] if "inputs" in kwargs else args[2])
    return step.run(budget, inputs, lambda name: original(name, *args[1:], **kwargs))


def _is_called_by_fit() -> bool:
    """And not by its validation or a callback, which may compute gradients too."""
    frame: Any = sys._getframe()
    while frame:
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.partition(".")[0] in KERAS_PACKAGES and ("callbacks" in module or function in ("evaluate", "fit")):
            return bool(function == "fit")
        frame = frame.f_back
    return False
