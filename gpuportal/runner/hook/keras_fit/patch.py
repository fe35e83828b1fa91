"""Wrap Keras's `Model.fit` and, for a job that starts from another's weights, the calls that use or load weights."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from typing import Any

from ..process import Process
from ..report import SAVE_FAULT
from ..training import Training
from ..wrapping import Method, wrap
from .call import Call, FitCall
from .export import export_model
from .fit import Fit
from .matching import for_call, leave_if_finished_alone
from .origin import Origin
from .standing import Standing
from .watcher import Scout, Watcher

# These load weights for their own ends, as keras.applications does. So does the runner.
LIBRARIES = ("keras", "tf_keras", "tensorflow", "keras_hub", "keras_cv", "keras_nlp", __name__.partition(".")[0])


def hook_model(model_class: Any, process: Process) -> None:
    hook = _hook(process)
    if process.plan.memory_budget is not None:
        from ..recompute import fits

        fits.hook_model(model_class, process)  # inside ours, so that each of our own calls of fit has the budget
    wrap(model_class, "fit", functools.partial(hook.fit, model_class.__module__.partition(".")[0]))
    if hook.origin.is_pending:
        for name in ("evaluate", "predict"):
            wrap(model_class, name, hook.use)
        for name in ("load_weights", "set_weights"):
            wrap(model_class, name, hook.load)


def hook_loader(module: Any, process: Process) -> None:
    hook = _hook(process)
    if hook.origin.is_pending:
        wrap(module, "load_model", hook.load)


class _Hook:
    """One for the process, even if the script loads two versions of Keras."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._reporter = process.reporter
        self._standing = Standing(process.plan.restarts)
        self.origin = Origin(process.exchange, process.plan, process.reporter)

    def load(self, original: Method, args: Any, kwargs: Any) -> Any:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        result = original(*args, **kwargs)  # a script may try to load a file that is not there
        if caller.partition(".")[0] not in LIBRARIES:
            self.origin.leave_to_script(original.__name__)
        return result

    def use(self, original: Method, args: Any, kwargs: Any) -> Any:
        call = _bind(Call, original, args, kwargs) if self.origin.is_pending else None
        if call is None:
            return original(*args, **kwargs)
        self.origin.give(call)
        return original(call.model, **call.given)

    def fit(self, package: str, original: Method, args: Any, kwargs: Any) -> Any:
        # A callback's own fit is part of the outer one.
        call = None if self._process.is_following else _bind(FitCall, original, args, kwargs)
        if call is None:
            return original(*args, **kwargs)
        if self.origin.is_pending:
            self.origin.give(call)
        process = self._process
        if not process.is_main():
            return original(call.model, **call.given)
        has_epochs = call.initial_epoch < call.epochs
        training = process.join() if has_epochs else None
        if not has_epochs and call.initial_epoch and process.plan.resume:
            leave_if_finished_alone(process.join(), call)
        # After its last exit 85, a script may find that no epochs are left.
        if training or (not has_epochs and not process.has_export):
            process.export_at_exit(functools.partial(export_model, call.model))
        if training is None:
            return original(call.model, **call.given)
        with process.following(training):
            return self._follow(training, call, package)

    def _follow(self, training: Training, call: FitCall, package: str) -> Any:
        fit = None
        saved = training.count_call()
        training.begin_across_nodes()
        with self._process.guard(saved.name if saved else None):
            callbacks = importlib.import_module(f"{package}.callbacks")
            saved = for_call(training, call, saved)
            backend = importlib.import_module(f"{package}.backend").backend()
            fit = Fit(training, call, saved, self._standing, backend)
        if fit is None:
            return call.method(call.model, **call.given)
        scout_class = type("Scout", (Scout, callbacks.Callback), {})
        with contextlib.closing(fit):
            fit.prepare()
            if fit.is_done:
                if fit.must_replay:
                    call.method(call.model, **call.quiet_arguments(scout_class(fit, None), fit.first_epoch))
                return fit.skip(callbacks.History())
            watcher = type("Watcher", (Watcher, callbacks.Callback), {})(fit, self._reporter)
            scout = scout_class(fit, watcher)
            try:
                history = call.method(call.model, **call.arguments(scout, watcher, fit.first_epoch))
            except SystemExit:
                watcher.report_epoch()
                raise
            finally:
                call.release(scout, watcher)
        with self._reporter.shielded(SAVE_FAULT):
            fit.finish()
        return history


def _bind(kind: Any, original: Method, args: Any, kwargs: Any) -> Any:
    try:
        return kind(original, args[0], args[1:], kwargs)
    except (TypeError, ValueError, IndexError):  # Keras has its own words for wrong arguments
        return None


_hook = functools.lru_cache(maxsize=1)(_Hook)
