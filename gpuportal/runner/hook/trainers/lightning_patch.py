"""Wrap Lightning's trainer and its loops. No callback is added, since the script could see it."""

from __future__ import annotations

import functools
import os
import signal
import sys
from typing import Any, Callable

from ...protection import LIGHTNING
from .. import launchers
from ..process import Process
from ..training import is_eviction
from ..wrapping import Method, wrap
from .call import Call, decline
from .lightning_fit import Fit
from .lightning_state import LightningParts

STRATEGIES = ("SingleDeviceStrategy", "DDPStrategy")


def hook(package: str, process: Process) -> None:
    """`package` is lightning.pytorch or pytorch_lightning, each of which has its own classes."""

    def find(module: str, name: str) -> Any:
        return getattr(sys.modules.get(f"{package}.{module}"), name, None)

    trainer, fit_loop = find("trainer.trainer", "Trainer"), find("loops.fit_loop", "_FitLoop")
    hooks = _Hooks(package, process, is_supported=fit_loop is not None)
    wrap(trainer, "fit", hooks.fit)
    launchers.fit_lightning_to_trial(trainer, process.exchange.root)
    if fit_loop is None:
        return
    epoch_loop = find("loops.training_epoch_loop", "_TrainingEpochLoop")
    fetcher = find("loops.fetchers", "_PrefetchDataFetcher")
    connector = find("trainer.connectors.checkpoint_connector", "_CheckpointConnector")
    wrap(trainer, "_run", hooks.run)
    wrap(
        find("strategies.launchers.subprocess_script", "_SubprocessScriptLauncher"),
        "_call_children_scripts",
        hooks.launch,
    )
    signals = find("trainer.connectors.signal_connector", "_SignalConnector")
    if hasattr(signals, "_sigterm_notifier_fn"):
        wrap(signals, "_sigterm_notifier_fn", hooks.on_sigterm)
    for owner, name, method in (
        (trainer, "_run_stage", Fit.run_stage),
        (connector, "resume_start", Fit.read_own_checkpoint),
        (connector, "_restore_modules_and_callbacks", Fit.restore_early),
        (fit_loop, "setup_data", Fit.set_up_data),
        (fit_loop, "on_run_start", Fit.begin),
        (fit_loop, "on_advance_start", Fit.unless_in_epoch),
        (fit_loop, "on_advance_end", Fit.end_epoch),
        (epoch_loop, "reset", Fit.unless_in_epoch),
        (epoch_loop, "on_run_start", Fit.begin_batches),
        (epoch_loop, "on_advance_end", Fit.end_batch),
        (find("loops.evaluation_loop", "_EvaluationLoop"), "setup_data", Fit.set_up_data),
    ):
        wrap(owner, name, functools.partial(hooks.pass_on, method))
    wrap(fetcher, "__iter__", functools.partial(hooks.pass_on_fetch, Fit.open_data))
    wrap(fetcher, "__next__", functools.partial(hooks.pass_on_fetch, Fit.fetch))


class _Hooks:
    def __init__(self, package: str, process: Process, is_supported: bool) -> None:
        self._package = package
        self._process = process
        self._is_supported = is_supported
        self._fit: Fit | None = None
        self._wanted: Any = None
        self._has_trained_alone = False

    def fit(self, original: Method, args: Any, kwargs: Any) -> Any:
        process, trainer = self._process, args[0]
        if process.is_following or not process.is_main():
            return original(*args, **kwargs)
        with process.guard(None):
            launchers.check_lightning_nodes(trainer, process.exchange.root, process.reporter)
            # The Tuner's trials put the weights back, and run again in every start.
            if not any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks):
                obstacle = self._obstacle(trainer)
                if obstacle:
                    decline(process, LIGHTNING, obstacle)
                else:
                    self._wanted = trainer
        process.is_following = True
        try:
            return original(*args, **kwargs)
        finally:
            process.is_following, self._wanted = False, None

    def run(self, original: Method, args: Any, kwargs: Any) -> Any:
        """By now the launcher has started the other ranks."""
        process, trainer = self._process, args[0]
        if trainer is not self._wanted:
            return original(*args, **kwargs)
        self._wanted = None
        self._has_trained_alone |= trainer.world_size == 1
        training = process.join()
        if training and training.ranks.count != trainer.world_size:
            decline(process, LIGHTNING, "a fit whose ranks are not the job's processes")
        elif training:
            with process.following(training):
                with process.guard(None):
                    parts = LightningParts(trainer, self._package)
                    self._fit = Fit(Call(process, training, parts), parts, process.reporter)
                try:
                    return original(*args, **kwargs)
                finally:
                    fit, self._fit = self._fit, None
                    if fit:
                        fit.call.release()
        return original(*args, **kwargs)

    def launch(self, original: Method, args: Any, kwargs: Any) -> Any:
        inheritance = {} if self._has_trained_alone else self._process.python.inheritance()
        before = {name: os.environ.get(name) for name in inheritance}
        os.environ.update(inheritance)
        try:
            return original(*args, **kwargs)
        finally:
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value

    def on_sigterm(self, original: Method, args: Any, kwargs: Any) -> Any:
        """Lightning's handler broadcasts from wherever each rank happens to be, which can hang them all."""
        trainer = args[0].trainer
        script_handles = callable(args[0]._original_handlers.get(signal.SIGTERM))
        if trainer.world_size > 1 and not script_handles and is_eviction(self._process.exchange):
            if trainer.strategy.launcher is not None:
                trainer.strategy.launcher.kill(signal.SIGKILL)  # one that waits in a collective runs no handler
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)
        return original(*args, **kwargs)

    def pass_on(self, method: Callable[..., Any], original: Method, args: Any, kwargs: Any) -> Any:
        fit = self._fit
        if fit is None or fit.trainer is not getattr(args[0], "trainer", args[0]):
            return original(*args, **kwargs)
        return method(fit, functools.partial(original, *args, **kwargs), args[0])

    def pass_on_fetch(self, method: Callable[..., Any], original: Method, args: Any, kwargs: Any) -> Any:
        fit = self._fit
        if fit is None or fit.trainer.fit_loop._data_fetcher is not args[0]:
            return original(*args, **kwargs)
        return method(fit, functools.partial(original, *args, **kwargs))

    def _obstacle(self, trainer: Any) -> str:
        if not self._is_supported:
            return "a Lightning older than 2.0"
        strategy = trainer.strategy
        library_kind = next(kind for kind in type(strategy).__mro__ if kind.__module__.startswith(self._package))
        if library_kind.__name__ not in STRATEGIES:
            return f"Lightning's {library_kind.__name__}"
        if type(strategy.launcher).__name__ == "_MultiProcessingLauncher":
            return 'ranks that are spawned or forked, unlike those of strategy="ddp"'
        return ""
