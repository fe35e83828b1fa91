"""Put each of a script's fit calls under the job's memory budget."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from typing import Any

from ..keras_fit.call import FitCall
from ..process import Process
from ..report import summary
from ..wrapping import Method, wrap
from . import calls, eager, unused
from .budget import Budget, tell_not_applied


def hook_model(model_class: Any, process: Process) -> None:
    wrap(model_class, "fit", functools.partial(_fit, model_class, process))


def _fit(model_class: Any, process: Process, original: Method, args: Any, kwargs: Any) -> Any:
    with contextlib.suppress(OSError):
        unused.marker(process.exchange).touch()
    budget = None
    try:
        budget = _begin(model_class, process, FitCall(original, args[0], args[1:], kwargs))
    except Exception as error:
        tell_not_applied(process.reporter, f"the fit could not be read ({summary(error)})")
    outer, calls.current.budget = calls.current.budget, budget
    try:
        history = original(*args, **kwargs)
    finally:
        calls.current.budget = outer
    if budget and budget.has_function and not budget.has_step:
        budget.tell_not_applied("the train step computes no gradients with a GradientTape")
    return history


def _begin(model_class: Any, process: Process, call: FitCall) -> Budget | None:
    backend = importlib.import_module(f"{model_class.__module__.partition('.')[0]}.backend").backend()
    if backend != "tensorflow":
        tell_not_applied(process.reporter, f"it needs Keras on TensorFlow, and this Keras runs on {backend}")
        return None
    assert process.plan.memory_budget is not None
    budget = Budget(process.plan.memory_budget, call, process.reporter)
    calls.install()
    if call.model.run_eagerly or sys.modules["tensorflow"].config.functions_run_eagerly():
        obstacle = eager.obstacle(budget)
        if obstacle:
            budget.tell_not_applied(obstacle)
            return None
        budget.may_trace = True
        eager.install(model_class)
    return budget
