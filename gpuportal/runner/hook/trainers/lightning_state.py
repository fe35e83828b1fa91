"""A Lightning fit's state: Lightning's own checkpoint, and what that leaves out."""

from __future__ import annotations

import copy
import os
import sys
from pathlib import Path
from typing import Any, Callable

import torch

from ...protection import LIGHTNING
from ..record import Mark
from . import correction, digests, lightning_logs, stepping
from .changes import Layout, Settings
from .lightning_data import Data
from .lightning_steppers import Steppers
from .parts import Misfit, loader_parts, read, unused
from .places import Moves
from .replay import Replay
from .tape import Tape

CHECKPOINT = "model.ckpt"
# What Lightning's callbacks go by, but do not save.
UNSAVED = ("_last_global_step_saved", "_last_checkpoint_saved", "_defer_save_until_validation", "current_score")
# They set something up as each epoch begins, and doing so twice does no harm.
EPOCH_STARTERS = ("ProgressBar", "StochasticWeightAveraging")


class LightningParts:
    kind = LIGHTNING
    _steppers: Steppers
    _settings: Settings
    _layout: Layout

    def __init__(self, trainer: Any, package: str) -> None:
        self.trainer = trainer
        self.data = Data(trainer)
        self._package = package
        self._began: dict[str, Any] = {}
        self._given_callbacks: dict[str, Any] | None = None

    @property
    def tape(self) -> Tape:
        return self.data.tape

    @property
    def model(self) -> Any:
        return self.trainer.lightning_module

    @property
    def optimizers(self) -> list[Any]:
        return list(self.trainer.optimizers)

    def steppers(self) -> list[Any]:
        return [*self._steppers.first, *self._steppers.present()]

    def note_begin(self) -> None:
        trainer, loop = self.trainer, self.trainer.fit_loop
        self._steppers, self._layout = Steppers(trainer), Layout(self.model)
        self._settings = Settings({"trainer": trainer}, {"fit": loop, "epoch": loop.epoch_loop})
        self._began = {
            "optimizers": list(map(correction.settings, self.optimizers)),
            "schedulers": [(type(each).__name__, copy.deepcopy(each.state_dict())) for each in self._schedulers()],
            "callbacks": self._callback_settings() if self._given_callbacks is None else self._given_callbacks,
            "limits": (self.trainer.max_epochs, self.trainer.max_steps),
        }

    def is_at_limit(self) -> bool:
        trainer = self.trainer
        return bool(0 <= trainer.max_epochs <= trainer.current_epoch or 0 <= trainer.max_steps <= trainer.global_step)

    def has_more(self, own: dict[str, Any]) -> bool:
        now, then = (self.trainer.max_epochs, self.trainer.max_steps), own["began"]["limits"]
        is_raised = any(old >= 0 and (new > old or new < 0) for old, new in zip(then, now))
        return is_raised and not any(0 <= limit <= done for limit, done in zip(now, (own["epoch"], own["step"])))

    def weights_digest(self) -> str:
        return digests.digest(self.model.state_dict())

    def folders(self) -> dict[str, str]:
        found = {f"logger {number}": getattr(each, "log_dir", None) for number, each in enumerate(self.trainer.loggers)}
        found.update({each.state_key: getattr(each, "dirpath", None) for each in self.trainer.checkpoint_callbacks})
        paths = {name: os.fspath(path) for name, path in found.items() if isinstance(path, (str, os.PathLike))}
        return {name: path for name, path in paths.items() if "://" not in path}

    def needed_files(self) -> list[str]:
        names = ("best_model_path", "last_model_path")
        paths = (getattr(callback, name, "") for callback in self.trainer.checkpoint_callbacks for name in names)
        return [str(path) for path in paths if path and not Path(path).is_symlink()]

    def script_objects(self) -> dict[str, Any]:
        found = {"model": self.model, "datamodule": self.trainer.datamodule}
        for callback in self.trainer.callbacks:
            if not self._is_library(callback):
                found[unused(type(callback).__name__, found)] = callback
        return {**found, **loader_parts(self.tape.loaders)}

    def unreplayed(self) -> list[Any]:
        return self.data.unreplayed()

    def holds(self) -> list[str]:
        callbacks = (each for each in self.trainer.callbacks if self._is_library(each) and each.state_dict())
        return [
            f"model ({type(self.model).__name__}): weights",
            *(f"optimizer ({type(each).__name__})" for each in self.optimizers),
            *(f"scheduler ({type(each).__name__})" for each in self._schedulers()),
            *(type(each).__name__ for each in callbacks),
            "logged metrics",
        ]

    def save(self, checkpoint: Path, mark: Mark, leads: bool) -> dict[str, Any]:
        trainer = self.trainer
        if not self._adapts_to_checkpoints():
            self._layout.check()
        # Not `save_checkpoint`, which plugins may send elsewhere or to another thread.
        content = trainer._checkpoint_connector.dump_checkpoint(False)
        if leads:
            torch.save(content, checkpoint / CHECKPOINT)
        # With manual optimization, gradients may be left to add up over several batches.
        parameters = () if self.model.automatic_optimization else self.model.named_parameters()
        return {
            "step": trainer.global_step,
            "epoch": trainer.current_epoch,
            "in_epoch": bool(mark.step),
            "began": self._began,
            "shapes": list(map(correction.shapes, self.optimizers)),
            "callbacks": content["callbacks"],
            "unsaved": {
                each.state_key: {name: getattr(each, name) for name in UNSAVED if hasattr(each, name)}
                for each in trainer.checkpoint_callbacks
            },
            "gradients": {name: each.grad for name, each in parameters if each.grad is not None},
            "should_stop": trainer.should_stop,
            "restarting": trainer.fit_loop.restarting,
            "accumulation": trainer.accumulate_grad_batches,
            "settings": self._settings.changed(),
            "steppers": self._steppers.save(),
            "data": self.data.save(),
            "logs": lightning_logs.save(trainer, bool(mark.step)),
        }

    def load_callbacks_early(self, own: dict[str, Any], moves: Moves, is_corrected: bool) -> None:
        self._given_callbacks = self._callback_settings()
        states = self._callback_states(own, moves, is_corrected)
        for callback in self.trainer.callbacks:
            if states.get(callback.state_key):
                callback.load_state_dict(copy.deepcopy(states[callback.state_key]))

    def load(self, checkpoint: Path, own: dict[str, Any], moves: Moves, tell: Callable[[str], None] | None) -> bool:
        trainer, connector = self.trainer, self.trainer._checkpoint_connector
        content = read(checkpoint / CHECKPOINT)
        states = content["callbacks"] = self._callback_states(own, moves, bool(tell))
        connector._loaded_checkpoint = content
        self._redo_averaging_epoch(own)
        try:
            connector.restore_model()
        except RuntimeError:
            misfit = correction.misfit(content["state_dict"], self.model.state_dict())
            if misfit:
                raise Misfit(misfit) from None
            raise
        connector.restore_datamodule()
        content["callbacks"] = {  # the sanity check and the opening hooks may have changed these since
            each.state_key: states[each.state_key]
            for each in trainer.callbacks
            if each.state_key in states and digests.digest(each.state_dict()) != digests.digest(states[each.state_key])
        }
        connector.restore_callbacks()
        connector.restore_precision_plugin_state()
        self._load_loops(content["loops"]["fit_loop"], own, bool(tell))
        self._load_steppers(content, own, tell)
        connector._loaded_checkpoint = {}
        for callback in trainer.checkpoint_callbacks:
            vars(callback).update(moves.apply(own["unsaved"].get(callback.state_key, {})))
        for name, parameter in self.model.named_parameters():
            if name in own["gradients"]:
                parameter.grad = own["gradients"][name].to(parameter.device)
        lightning_logs.load(trainer, own["logs"], bool(tell))
        return not tell

    def load_data(self, own: dict[str, Any], mark: Mark, replay: Callable[..., Replay], recall: Any) -> str:
        return self.data.load(own, mark, replay, recall)

    def _redo_averaging_epoch(self, own: dict[str, Any]) -> None:
        """StochasticWeightAveraging adds an epoch for batch normalization, and undoes its changes as the fit ends."""
        for callback in self.trainer.callbacks:
            if getattr(callback, "_model_contains_batch_norm", False) and own["epoch"] == callback.swa_end + 2:
                callback.reset_batch_norm_and_save_state(self.model)
                callback._accumulate_grad_batches = self.trainer.accumulate_grad_batches
                self.trainer.fit_loop.max_batches += 1

    def _load_loops(self, state: dict[str, Any], own: dict[str, Any], is_corrected: bool) -> None:
        """Only the counters. Lightning's ways of restarting can repeat or drop a validation or a scheduler's step."""
        trainer, fit_loop = self.trainer, self.trainer.fit_loop
        fit_loop.load_state_dict(state)
        fit_loop._combined_loader_states_to_load = []
        _settle(fit_loop, sys.modules[f"{self._package}.loops.loop"]._Loop)
        fit_loop._restarting = own["restarting"] and own["in_epoch"]
        trainer.should_stop = own["should_stop"] and not (is_corrected and self.has_more(own))
        if own["in_epoch"]:
            for callback in trainer.callbacks:
                if any(kind.__name__ in EPOCH_STARTERS for kind in type(callback).__mro__):
                    callback.on_train_epoch_start(trainer, self.model)
        if not is_corrected:
            self._settings.load(own["settings"])
            trainer.accumulate_grad_batches = own["accumulation"]

    def _load_steppers(self, content: dict[str, Any], own: dict[str, Any], tell: Callable[[str], None] | None) -> None:
        self._steppers.load(own["steppers"], bool(tell))
        with stepping.keeping_inner(self._schedulers()):
            if tell and not own["steppers"]["replaced"]:
                self._load_corrected_optimizers(content, own, tell)
                return
            self.trainer._checkpoint_connector.restore_optimizers_and_schedulers()
        for optimizer, state in zip(self.optimizers, content["optimizer_states"]):
            stepping.keep_precision(optimizer, state)
        if tell:
            tell("Training had replaced its optimizer or scheduler, so both go on with the checkpoint's settings.")

    def _load_corrected_optimizers(self, content: dict[str, Any], own: dict[str, Any], tell: Any) -> None:
        began, kept = own["began"], []
        saved = zip(content["optimizer_states"], began["optimizers"], own["shapes"])
        for optimizer, now, (state, then, shapes) in zip(self.optimizers, self._began["optimizers"], saved):
            if correction.load_optimizer(optimizer, state, {**then, "shapes": shapes}, now, tell):
                kept.append(optimizer)
        for scheduler, state, (kind, then) in zip(self._schedulers(), content["lr_schedulers"], began["schedulers"]):
            if kind == type(scheduler).__name__ and scheduler.optimizer in kept:
                scheduler.load_state_dict(correction.merge(state, then, scheduler.state_dict()))

    def _callback_states(self, own: dict[str, Any], moves: Moves, is_corrected: bool) -> dict[str, Any]:
        states = dict(own["callbacks"])
        for key in states.keys() & (self._given_callbacks or {}).keys() if is_corrected else ():
            given = (self._given_callbacks or {})[key]
            states[key] = correction.merge(states[key], own["began"]["callbacks"].get(key, {}), given)
        return dict(moves.apply(states))

    def _callback_settings(self) -> dict[str, Any]:
        states = {each.state_key: each.state_dict() for each in self.trainer.callbacks}
        return {
            key: {name: value for name, value in state.items() if isinstance(value, (int, float))}
            for key, state in states.items()
            if isinstance(state, dict)
        }

    def _adapts_to_checkpoints(self) -> bool:
        """Such a model may grow or prune itself to fit."""
        hook = getattr(self.model.on_load_checkpoint, "__module__", "")
        return not str(hook).startswith(self._package)

    def _schedulers(self) -> list[Any]:
        return [config.scheduler for config in self.trainer.lr_scheduler_configs]

    def _is_library(self, callback: Any) -> bool:
        return bool(type(callback).__module__.startswith(self._package))


def _settle(loop: Any, kind: type) -> None:
    loop._restarting = loop._loaded_from_state_dict = loop._resuming_from_checkpoint = False
    if hasattr(loop, "reset_restart_stage"):
        loop.reset_restart_stage()
    for inner in vars(loop).values():
        if isinstance(inner, kind):
            _settle(inner, kind)
