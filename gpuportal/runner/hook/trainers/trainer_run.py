"""The moments of one `Trainer.train`. Its methods are wrapped on the instance, so those of a subclass are too."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import sys
from pathlib import Path
from typing import Any, Callable

from ..process import Process
from ..report import PROGRESS_FAULT, SAVE_FAULT
from ..wrapping import Method, wrap
from .call import Call
from .trainer_state import TrainerParts

STATE = "trainer_state.json"
LOADERS = ("_load_from_checkpoint", "_load_optimizer_and_scheduler", "_load_scaler", "_load_rng_state")
NOT_METRICS = ("epoch", "step", "_runtime", "_per_second", "num_input_tokens_seen")


class Run:
    def __init__(self, call: Call, parts: TrainerParts, process: Process) -> None:
        self._call = call
        self._parts = parts
        self._trainer = parts.trainer
        self._process = process
        self._undo = contextlib.ExitStack()
        self._is_at_epoch_end = self._is_in_epoch = self._skips_evaluation = self._has_begun = False
        self._logs: dict[str, Any] = {}

    def prepare(self, own_checkpoint: Any) -> Any:
        """Return what to pass as `resume_from_checkpoint`."""
        call, trainer, data = self._call, self._trainer, self._parts.data
        with self._process.guard(call.saved.name if call.saved else None):
            self._weigh(own_checkpoint)
            self._wrap(trainer, "_inner_training_loop", self._attempt)
            self._wrap(trainer, "get_train_dataloader", self._take_loader)
            self._wrap(self._parts.module, "skip_first_batches", data.skip)
            self._wrap(trainer.callback_handler, "call_event", self._on_event)
            self._wrap(trainer, "_maybe_log_save_evaluate", self._after_step_or_epoch)
            if call.saved:
                return self._prepare_resume()
        return own_checkpoint

    def close(self) -> None:
        self._undo.close()
        self._parts.data.close()
        self._call.release()

    def _weigh(self, own_checkpoint: Any) -> None:
        folder = self._trainer.args.output_dir
        if own_checkpoint is True:
            own_checkpoint = Path(folder).is_dir() and self._parts.module.get_last_checkpoint(folder)
        if self._call.saved and own_checkpoint and Path(own_checkpoint, STATE).is_file():
            step = json.loads(Path(own_checkpoint, STATE).read_bytes())["global_step"]
            self._call.weigh_own_checkpoint(str(own_checkpoint), step)

    def _prepare_resume(self) -> str:
        """Trainer's resume finds the epoch and the batch. The rest is restored later, after `on_train_begin`."""
        trainer, own = self._trainer, self._call.own()
        folder = self._process.exchange.root / f"trainer-{self._process.python.rank}"
        folder.mkdir(exist_ok=True)
        state = dataclasses.replace(own["state"], best_model_checkpoint=None, log_history=[], stateful_callbacks={})
        state.save_to_json(folder / STATE)
        for name in LOADERS:
            if hasattr(trainer, name):
                self._wrap(trainer, name, lambda *_: None)
        self._wrap(trainer, "_load_callback_state", self._steer)
        self._wrap(trainer, "_evaluate", self._evaluate)
        self._undo.callback(setattr, trainer.args, "ignore_data_skip", trainer.args.ignore_data_skip)
        return str(folder)

    def _steer(self, *_: Any) -> None:
        """Trainer works out where to go on from `global_step`, as if all epochs were whole and equally long."""
        assert self._call.saved
        with self._call.restoring():
            self._trainer.args.ignore_data_skip = False
            self._trainer.state.global_step = self._parts.steer(
                self._call.own(), self._call.saved.mark, self._call.is_corrected
            )

    def _attempt(self, original: Method, args: Any, kwargs: Any) -> Any:
        """`auto_find_batch_size` makes several."""
        self._has_begun = False
        return original(*args, **kwargs)

    def _take_loader(self, original: Method, args: Any, kwargs: Any) -> Any:
        loader = original(*args, **kwargs)
        if not self._has_begun:  # later, a callback may ask for a loader of its own
            with self._process.guard(None):
                self._parts.data.take(loader)
        return loader

    def _on_event(self, original: Method, args: Any, kwargs: Any) -> Any:
        event, call, parts = args[0], self._call, self._parts
        if event == "on_train_begin":
            self._has_begun = True
            if call.saved:
                self._trainer.state.global_step = call.own()["step"]
        if event == "on_epoch_begin" and self._is_in_epoch:
            self._is_in_epoch, control = False, args[3]
        else:
            control = original(*args, **kwargs)
        if event == "on_train_begin":
            self._begin()
        elif event == "on_epoch_begin":
            parts.data.epoch = call.epoch
            with self._process.reporter.shielded(PROGRESS_FAULT):
                parts.begin_epoch(call.epoch)
                call.begin_epoch(parts.data.batches, parts.data.length)
        elif event == "on_train_end":
            call.end()
        elif event == "on_log":
            self._logs.update(kwargs.get("logs") or {})
        elif event in ("on_step_end", "on_epoch_end"):
            self._is_at_epoch_end = event == "on_epoch_end"
        return control

    def _begin(self) -> None:
        call, parts, trainer = self._call, self._parts, self._trainer
        with self._process.guard(call.saved.name if call.saved else None):
            parts.note_begin()
        epochs = trainer.state.num_train_epochs
        call.begin(parts.first_epoch(), int(epochs) if epochs < sys.maxsize else None)
        if parts.data.is_left_to_trainer:
            call.epoch = parts.first_epoch()
        if call.saved:
            self._is_in_epoch = bool(call.saved.mark.step) and not parts.data.is_left_to_trainer
            self._skips_evaluation = bool(getattr(trainer.args, "eval_on_start", False))

    def _evaluate(self, original: Method, args: Any, kwargs: Any) -> Any:
        is_skipped, self._skips_evaluation = self._skips_evaluation, False
        return None if is_skipped else original(*args, **kwargs)

    def _after_step_or_epoch(self, original: Method, args: Any, kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        control, state, data = self._trainer.control, self._trainer.state, self._parts.data
        with self._process.reporter.shielded(SAVE_FAULT):
            self._parts.loss = args[0] if args else kwargs["tr_loss"]
            if self._is_at_epoch_end:
                is_at_limit = state.global_step >= state.max_steps or self._call.epoch + 1 >= state.num_train_epochs
                stopped = control.should_training_stop and state.global_step < state.max_steps
                short = control.should_epoch_stop and not data.is_at_end
                metrics = self._metrics()
                self._logs = {}
                self._call.end_epoch(metrics, is_at_limit or stopped, stopped, short)
            else:
                is_ending = control.should_training_stop or control.should_epoch_stop or data.is_at_end
                self._call.end_step(data.batches, data.length, self._metrics, not is_ending and data.is_taped)
        return result

    def _metrics(self) -> dict[str, Any]:
        logs = {name: value for name, value in self._logs.items() if not name.endswith(NOT_METRICS)}
        return {**logs, **self._parts.epoch_loss()}

    def _wrap(self, owner: Any, name: str, handler: Callable[[Method, Any, Any], Any]) -> None:
        had = name in vars(owner)
        self._undo.callback(
            functools.partial(setattr, owner, name, vars(owner)[name])
            if had
            else functools.partial(delattr, owner, name)
        )
        wrap(owner, name, handler)
