"""Create the variables of a model and its optimizers, without training them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
import warnings
from typing import Any, Callable, Iterator

from . import variables
from .call import Call


def build(call: Call) -> Any:
    """Run one batch of the call with optimizers that only build themselves, and return its result.

    Weights that change without an optimizer, as in BatchNormalization, are left for the caller to overwrite.
    """
    model, arguments = call.model, call.one_batch()
    if inspect.isgenerator(call.given.get("x")):
        first = next(call.given["x"])
        call.given["x"] = (batch for batch in itertools.chain([first], call.given["x"]))
        arguments["x"] = (first for _ in itertools.count())
    loose = variables.groups(model)[variables.LOOSE] if _has_weights(model) else []
    before = variables.read(loose)
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(_eagerly(model))
        for optimizer in variables.optimizers(model).values():
            stack.enter_context(replaced(optimizer, "apply", functools.partial(_build, optimizer)))
            stack.enter_context(replaced(optimizer, "apply_gradients", functools.partial(_build_on_pairs, optimizer)))
        result = call.method(model, **arguments)
    variables.assign(loose, before)
    return result


@contextlib.contextmanager
def replaced(target: Any, name: str, method: Callable[..., Any]) -> Iterator[None]:
    """Through `vars`, since Keras tracks what is set on its objects."""
    own = vars(target).get(name)
    vars(target)[name] = method
    try:
        yield
    finally:
        del vars(target)[name]
        if own:
            vars(target)[name] = own


@contextlib.contextmanager
def _eagerly(model: Any) -> Iterator[None]:
    """A graph traced now would be used again, and never train."""
    config = getattr(sys.modules.get("tensorflow"), "config", None)
    was_eager = config and config.functions_run_eagerly()
    steps = {name: getattr(model, name, None) for name in ("train_function", "test_function", "predict_function")}
    if config:
        config.run_functions_eagerly(True)
    try:
        yield
    finally:
        if config:
            config.run_functions_eagerly(was_eager)
        for name, step in steps.items():
            setattr(model, name, step)


def _build(optimizer: Any, gradients: Any, trainable_variables: Any = None) -> None:
    if hasattr(optimizer, "_create_all_weights"):  # Keras 2's first optimizers leave out what has no gradient
        pairs = zip(gradients, trainable_variables)
        optimizer._create_all_weights([variable for gradient, variable in pairs if gradient is not None])
    elif trainable_variables and not (getattr(optimizer, "built", False) or getattr(optimizer, "_built", False)):
        optimizer.build(list(trainable_variables))
        optimizer.built = True


def _build_on_pairs(optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> None:
    _build(optimizer, *zip(*grads_and_vars))


def _has_weights(model: Any) -> bool:
    try:
        return bool(model.weights)
    except ValueError:  # Keras 2's answer for a model that is not built
        return False
