"""Wrap Keras's `Model.fit`."""

from __future__ import annotations

import atexit
import functools
import importlib
import os
import threading
from pathlib import Path
from typing import Any, Callable

from ..exchange import Exchange
from .call import FitCall
from .export import export_model
from .fit import Fit, Training
from .report import Reporter
from .seeding import Seeding
from .watcher import Watcher


def hook_fit(model_class: Any, exchange: str, seeding: Seeding, process: int) -> None:
    original = model_class.fit
    hook = _hook(exchange, seeding, process)
    package = model_class.__module__.partition(".")[0]

    @functools.wraps(original)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            call = hook.accept(original, self, args, kwargs)
            return hook.run(original, call, package) if call else original(self, *args, **kwargs)
        except BaseException as error:
            # From Python 3.11, a bare raise keeps this traceback, which is then the one that plain Python prints.
            while error.__traceback__ and error.__traceback__.tb_frame.f_globals is globals():
                error.__traceback__ = error.__traceback__.tb_next
            raise

    model_class.fit = fit


class _Hook:
    """One for the process, even if the script loads two versions of Keras."""

    def __init__(self, exchange: str, seeding: Seeding, process: int) -> None:
        self._exchange = Exchange(Path(exchange))
        self._reporter = Reporter(self._exchange)
        self._training = Training(self._exchange, self._reporter, seeding)
        self._process = process
        self._fitting = False
        self._model: Any = None

    def accept(self, original: Callable[..., Any], model: Any, args: Any, kwargs: Any) -> FitCall | None:
        """Return None for a call that is left to Keras alone."""
        if self._fitting:  # a callback's own fit is part of the outer one
            return None
        if os.getpid() != self._process or threading.current_thread() is not threading.main_thread():
            self._reporter.notice("A fit call in another thread or process is neither followed nor checkpointed.")
            return None
        try:
            call = FitCall(original, model, args, kwargs)
        except (TypeError, ValueError):  # Keras has its own words for wrong arguments
            return None
        return call if call.initial_epoch < call.epochs else None

    def run(self, original: Callable[..., Any], call: FitCall, package: str) -> Any:
        self._training.fits += 1
        self._fitting = True
        self._export_at_exit(call.model)
        try:
            fit = None
            saved = self._training.saved.get(self._training.fits)
            with (
                self._training.restoring(saved[0]) if saved else self._reporter.shielded("A fit could not be followed")
            ):
                callbacks = importlib.import_module(f"{package}.callbacks")
                watcher_class = type("Watcher", (Watcher, callbacks.Callback), {})
                fit = Fit(self._training, call)
            if fit is None:
                return original(call.model, **call.given)
            mark = fit.prepare()
            if mark and mark.finished:
                return fit.skip(callbacks.History())
            watcher = watcher_class(fit, self._reporter)
            try:
                history = original(call.model, **call.arguments(watcher, mark.epoch if mark else call.initial_epoch))
            finally:
                call.release(watcher)
                fit.release()
            with self._reporter.shielded("A checkpoint could not be saved"):
                fit.finish()
            return history
        finally:
            self._fitting = False

    def _export_at_exit(self, model: Any) -> None:
        """At exit rather than after the fit, since a script may go on to load its best weights."""
        if self._model is None:
            # Registered this late, it runs before the handlers with which TensorFlow shuts down.
            atexit.register(self._export)
            self._reporter.send("export", due=True)
        self._model = model

    def _export(self) -> None:
        if os.getpid() == self._process:
            with self._reporter.shielded("The trained model could not be added to model.tar.gz"):
                export_model(self._model, self._exchange, self._training.plan, self._reporter)
            self._reporter.send("export", due=False)


_hook = functools.lru_cache(maxsize=1)(_Hook)
