"""Wrap the functions that `targets` names. While no call is timed, the wrappers only pass on."""

from __future__ import annotations

import fnmatch
import functools
import sys
import types
from typing import Any

from ..wrapping import Method, wrap
from . import stopwatch, tf_reads
from .stopwatch import harmless, spend
from .targets import BACKWARD, DATA, LOADER, SUMMARY, TARGETS, TF_DATA, TF_SUMMARY


def hook(module: Any) -> None:
    own = {LOADER: _load, TF_DATA: _read, SUMMARY: _summarise, TF_SUMMARY: _summarise_eagerly, BACKWARD: _learn}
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
    watch.passes.before_batch(args[0])
    try:
        return spend(DATA, original, args, kwargs)
    except StopIteration:
        watch.passes.run_out()
        raise


def _learn(original: Method, args: Any, kwargs: Any) -> Any:
    watch = stopwatch.current()
    if watch and watch.passes:
        watch.passes.has_learned = True
    return original(*args, **kwargs)


def _read(original: Method, args: Any, kwargs: Any) -> Any:
    watch = stopwatch.current()
    if watch and (watch.is_in_keras_step or watch.passes):
        if _is_eager():
            return spend(DATA, original, args, kwargs)
        if watch.is_in_keras_step:
            return tf_reads.build(original, args, kwargs)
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
def _is_eager() -> bool:
    return bool(sys.modules["tensorflow"].executing_eagerly())
