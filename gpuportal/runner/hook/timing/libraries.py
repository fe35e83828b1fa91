"""Wrap the functions that `targets` names. While no call is timed, the wrappers only pass on."""

from __future__ import annotations

import fnmatch
import functools
import sys
import types
import weakref
from typing import Any

from ..wrapping import Method, wrap
from . import passes, stopwatch, tf_reads
from .stopwatch import harmless, spend
from .targets import DATA, GRADIENT, LOADER, SUMMARY, TARGETS, TF_DATA, TF_FUNCTION, TF_SUMMARY

_GRADIENT_SCOPES = ("gradient_tape/", "gradients/")

_learners: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def hook(module: Any) -> None:
    own = {LOADER: _load, TF_DATA: _read, SUMMARY: _summarise, TF_SUMMARY: _summarise_eagerly}
    own.update({GRADIENT: _learn, TF_FUNCTION: _call})
    for path, kind in TARGETS[module.__name__].items():
        holder, _, pattern = path.rpartition(".")
        owner = vars(module).get(holder) if holder else module
        if owner is None or (holder and owner.__module__ != module.__name__):  # a package may import the class
            continue
        for name in fnmatch.filter(list(vars(owner)), pattern):
            if isinstance(vars(owner)[name], types.FunctionType):
                wrap(owner, name, own.get(kind) or functools.partial(spend, kind))


def _load(original: Method, args: Any, kwargs: Any) -> Any:
    watch = stopwatch.current()
    if watch is None or watch.passes is None or watch.doing or watch.is_aside:
        return original(*args, **kwargs)
    return watch.passes.read(bool(_has_gradients_on()), original, args, kwargs)


def _read(original: Method, args: Any, kwargs: Any) -> Any:
    watch = stopwatch.current()
    if watch and watch.is_in_keras_step:
        return spend(DATA, original, args, kwargs) if _is_eager() else tf_reads.build(original, args, kwargs)
    if watch is None or watch.passes is None or watch.doing or watch.is_aside or not _is_eager():
        return original(*args, **kwargs)
    return watch.passes.read(not tf_reads.is_keras_reading(), original, args, kwargs)  # as for evaluate or predict


def _learn(original: Method, args: Any, kwargs: Any) -> Any:
    passes.learn()
    return original(*args, **kwargs)


def _call(original: Method, args: Any, kwargs: Any) -> Any:
    watch = stopwatch.current()
    if watch and watch.passes and not watch.passes.has_learned and _takes_gradients(args[0]):
        passes.learn()
    return original(*args, **kwargs)


def _summarise(original: Method, args: Any, kwargs: Any) -> Any:
    _await_gpu([*args, *kwargs.values()])
    return spend(SUMMARY, original, args, kwargs)


def _summarise_eagerly(original: Method, args: Any, kwargs: Any) -> Any:
    return spend(SUMMARY, original, args, kwargs) if _is_eager() else original(*args, **kwargs)


@harmless
def _await_gpu(values: list[Any]) -> None:
    """A writer that is given a loss waits for the GPU to compute it, and that time is the step's."""
    torch = sys.modules.get("torch")
    for value in values if torch else ():
        for each in value.values() if type(value) is dict else (value,):
            if torch and isinstance(each, torch.Tensor) and each.is_cuda:
                torch.cuda.current_stream(each.device).synchronize()


@harmless
def _has_gradients_on() -> bool:
    torch = sys.modules.get("torch")
    return not torch or bool(torch.is_grad_enabled())


@harmless
def _takes_gradients(function: Any) -> bool:
    """Which tells a compiled train step from a validation's."""
    if function not in _learners:
        graphs = [function.graph, *(each.graph for each in function.graph._functions.values())]
        names = (op.name for graph in graphs if graph is not None for op in graph.get_operations())
        _learners[function] = any(scope in name for name in names for scope in _GRADIENT_SCOPES)
    return _learners[function]


@harmless
def _is_eager() -> bool:
    return bool(sys.modules["tensorflow"].executing_eagerly())
