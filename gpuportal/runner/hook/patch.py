"""Wrap Keras's `Model.fit` and, for a job that starts from another's weights, the calls that use or load weights."""

from __future__ import annotations

import atexit
import functools
import importlib
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable

from ..exchange import Exchange
from .call import Call, FitCall
from .export import export_model
from .fit import Fit
from .origin import Origin
from .pythons import Python
from .report import Reporter
from .seeding import Seeding
from .training import Training, restoring
from .turns import Turns
from .watcher import Scout, Watcher

Method = Callable[..., Any]
# These load weights for their own ends, as keras.applications does. So does the runner.
LIBRARIES = ("keras", "tf_keras", "tensorflow", "keras_hub", "keras_cv", "keras_nlp", __name__.partition(".")[0])


def hook_model(model_class: Any, exchange: str, seeding: Seeding, python: Python) -> None:
    hook = _hook(exchange, seeding, python)
    _wrap(model_class, "fit", functools.partial(hook.fit, model_class.__module__.partition(".")[0]))
    if hook.origin.is_pending:
        for name in ("evaluate", "predict"):
            _wrap(model_class, name, hook.use)
        for name in ("load_weights", "set_weights"):
            _wrap(model_class, name, hook.load)


def hook_loader(module: Any, exchange: str, seeding: Seeding, python: Python) -> None:
    hook = _hook(exchange, seeding, python)
    if hook.origin.is_pending:
        _wrap(module, "load_model", hook.load)


def _wrap(owner: Any, name: str, handler: Callable[[Method, Any, Any], Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return handler(original, args, kwargs)
        except BaseException as error:
            # From Python 3.11, a bare raise keeps this traceback, which is then the one that plain Python prints.
            while error.__traceback__ and error.__traceback__.tb_frame.f_globals is globals():
                error.__traceback__ = error.__traceback__.tb_next
            raise

    setattr(owner, name, wrapper)


class _Hook:
    """One for the process, even if the script loads two versions of Keras."""

    def __init__(self, exchange: str, seeding: Seeding, python: Python) -> None:
        self._exchange = Exchange(Path(exchange))
        self._reporter = Reporter(self._exchange)
        self._plan = self._exchange.read_plan()
        self._seeding = seeding
        self._python = python
        self._began_ns = time.time_ns()
        self.origin = Origin(self._exchange, self._plan, self._reporter)
        self._training: Training | None = None
        self._has_joined = False
        self._fitting = False
        self._model: Any = None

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
        call = None if self._fitting else _bind(FitCall, original, args, kwargs)
        if call is None:
            return original(*args, **kwargs)
        if self.origin.is_pending:
            self.origin.give(call)
        if os.getpid() != self._python.pid or threading.current_thread() is not threading.main_thread():
            self._reporter.notice("A fit call in another thread or process is neither followed nor checkpointed.")
            return original(call.model, **call.given)
        has_epochs = call.initial_epoch < call.epochs
        training = self._join() if has_epochs else None
        # After its last exit 85, a script may find that no epochs are left.
        if training or (not has_epochs and self._model is None):
            self._export_at_exit(call.model)
        if training is None:
            return original(call.model, **call.given)
        self._fitting = True
        try:
            return self._follow(training, call, package)
        finally:
            self._fitting = False
            training.hand_on()

    def _join(self) -> Training | None:
        if not self._has_joined:
            self._has_joined = True
            with self._guard(Path(self._plan.resume[-1]).name if self._plan.resume else None):
                turns = Turns(self._plan, self._python, self._reporter)
                self._training = Training.join(self._exchange, self._plan, turns, self._seeding)
        return self._training

    def _follow(self, training: Training, call: FitCall, package: str) -> Any:
        fit = None
        saved = training.count_call()
        with self._guard(saved.name if saved else None):
            callbacks = importlib.import_module(f"{package}.callbacks")
            fit = Fit(training, call, saved)
        if fit is None:
            return call.method(call.model, **call.given)
        fit.prepare()
        if fit.is_done:
            return fit.skip(callbacks.History())
        watcher = type("Watcher", (Watcher, callbacks.Callback), {})(fit, self._reporter)
        scout = type("Scout", (Scout, callbacks.Callback), {})(watcher)
        try:
            history = call.method(call.model, **call.arguments(scout, watcher, fit.first_epoch))
        except SystemExit:
            watcher.report_epoch()
            raise
        finally:
            call.release(scout, watcher)
            fit.release()
        with self._reporter.shielded("A checkpoint could not be saved"):
            fit.finish()
        return history

    def _guard(self, checkpoint: str | None) -> Any:
        """A fault of ours may cost a fit its protection, but never let it start from zero in silence."""
        if checkpoint:
            return restoring(checkpoint, self._reporter)
        return self._reporter.shielded("A fit could not be followed")

    def _export_at_exit(self, model: Any) -> None:
        """At exit rather than after the fit, since a script may go on to load its best weights."""
        if self._model is None:
            # Registered this late, it runs before the handlers with which TensorFlow shuts down.
            atexit.register(self._leave)
            self._reporter.send("export", due=True)
        self._model = model

    def _leave(self) -> None:
        if os.getpid() != self._python.pid:
            return
        if not hasattr(sys, "last_value") and not self._exchange.stopping.exists():
            with self._reporter.shielded("The trained model could not be added to model.tar.gz"):
                if self._training:
                    self._training.leave()
                export_model(self._model, self._exchange, self._plan, self._reporter, self._began_ns)
        self._reporter.send("export", due=False)


def _bind(kind: Any, original: Method, args: Any, kwargs: Any) -> Any:
    try:
        return kind(original, args[0], args[1:], kwargs)
    except (TypeError, ValueError, IndexError):  # Keras has its own words for wrong arguments
        return None


_hook = functools.lru_cache(maxsize=1)(_Hook)
