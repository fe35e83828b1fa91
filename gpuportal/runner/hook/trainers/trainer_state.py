"""A Hugging Face Trainer's state.

Its own checkpoints are not made here: that would tell callbacks, push to the hub and rotate the script's.
"""

from __future__ import annotations

import copy
import math
import os
import sys
from pathlib import Path
from typing import Any, Callable

import torch

from ...protection import TRAINER
from ..record import Mark
from . import correction, digests, stepping
from .changes import Layout, Settings
from .parts import Misfit, loader_parts, read, unused
from .places import Moves
from .replay import Replay
from .tape import Tape
from .trainer_data import Data

WEIGHTS, OPTIMIZER = "model.pt", "optimizer.pt"
COUNTERS = (
    "_total_loss_scalar",
    "_globalstep_last_logged",
    "_initial_global_step",
    "_initial_num_input_tokens_seen",
    "current_flos",
)
# These fields of TrainerState follow from the script's arguments.
SETTINGS = ("max_steps", "num_train_epochs", "logging_steps", "eval_steps", "save_steps", "train_batch_size")


class TrainerParts:
    kind = TRAINER
    _settings: Settings
    _layout: Layout

    def __init__(self, trainer: Any, module: Any) -> None:
        self.trainer = trainer
        self.module = module
        self.data = Data(trainer, module)
        self.loss: Any = None  # added up since the last log
        self._began: dict[str, Any] = {}
        self._epoch_start: tuple[int, int, float] = (-1, 0, 0.0)
        self._frozen: dict[str, tuple[int, str]] = {}

    @property
    def tape(self) -> Tape:
        return self.data.tape

    @property
    def model(self) -> Any:
        return self.trainer.model

    @property
    def optimizers(self) -> list[Any]:
        return [self.trainer.optimizer]

    def steppers(self) -> list[Any]:
        optimizer = self.trainer.optimizer
        return [optimizer, getattr(optimizer, "optimizer", optimizer), self.trainer.lr_scheduler]

    def note_begin(self) -> None:
        trainer = self.trainer
        self.loss = trainer._tr_loss if hasattr(trainer, "_tr_loss") else _local("tr_loss")
        self._layout = Layout(self.model)
        self._settings = Settings({"args": trainer.args, "config": getattr(self.model, "config", None)}, {})
        self._began = {
            "grouping": stepping.grouping(trainer.optimizer, self.model),
            "optimizer": correction.settings(trainer.optimizer),
            "scheduler": (type(trainer.lr_scheduler).__name__, copy.deepcopy(trainer.lr_scheduler.state_dict())),
        }
        # The base of an adapter is large, and the script loads it again in every start.
        is_adapted = self.module._is_peft_model(self.model) or getattr(self.model, "_hf_peft_config_loaded", False)
        parameters = self.model.named_parameters() if is_adapted else ()
        self._frozen = {
            name: (each._version, digests.digest(each)) for name, each in parameters if not each.requires_grad
        }

    def first_epoch(self) -> int:
        return int(self.trainer.state.global_step // self._updates_per_epoch())

    def steer(self, own: dict[str, Any], mark: Mark, is_corrected: bool) -> int:
        """The `global_step` from which Trainer would work out the mark's epoch and batch."""
        has_more = is_corrected and self.has_more(own)
        if mark.finished and not has_more:
            return sys.maxsize * self._updates_per_epoch()
        accumulation = self.trainer.args.gradient_accumulation_steps
        if is_corrected and (
            mark.finished or (own["data"]["length"], own["accumulation"]) != (self.data.length, accumulation)
        ):
            self.data.is_left_to_trainer = True
            return int(own["step"])
        return int(mark.epoch * self._updates_per_epoch() + mark.step // accumulation)

    def has_more(self, own: dict[str, Any]) -> bool:
        return bool(self._max_steps() > max(own["state"].max_steps, own["step"]))

    def begin_epoch(self, epoch: int) -> None:
        if self._epoch_start[0] != epoch:
            self._epoch_start = (epoch, self.trainer.state.global_step, self._total_loss())

    def epoch_loss(self) -> dict[str, float]:
        """The mean so far. Trainer itself logs only every 500 steps, unless it is told otherwise."""
        _, step, loss = self._epoch_start
        steps = self.trainer.state.global_step - step
        return {"loss": (self._total_loss() - loss) / steps} if steps else {}

    def weights_digest(self) -> str:
        return digests.digest([self._weights(), {name: self._frozen[name][1] for name in self._still_frozen()}])

    def folders(self) -> dict[str, str]:
        return {"output": os.fspath(self.trainer.args.output_dir)}

    def needed_files(self) -> list[str]:
        best = self.trainer.state.best_model_checkpoint
        names = ("optimizer", "scheduler", "rng_state", "scaler")
        return [str(path) for path in sorted(Path(best).glob("*")) if not path.name.startswith(names)] if best else []

    def script_objects(self) -> dict[str, Any]:
        trainer = self.trainer
        found = {"model": self.model, "train_dataset": trainer.train_dataset, **loader_parts(self.tape.loaders)}
        for callback in trainer.callback_handler.callbacks:
            if not _is_library(callback):
                found[unused(type(callback).__name__, found)] = callback
        return found if _is_library(trainer) else {**found, "trainer": trainer}

    def unreplayed(self) -> list[Any]:
        return list(getattr(self.trainer, "_eval_dataloaders", {}).values())

    def holds(self) -> list[str]:
        return [
            f"model ({type(self.model).__name__}): {'adapter ' if self._frozen else ''}weights",
            f"optimizer ({self._began['optimizer']['kind']})",
            f"scheduler ({self._began['scheduler'][0]})",
            *self._exportable(),
            "log history and best metric",
        ]

    def save(self, checkpoint: Path, mark: Mark, leads: bool) -> dict[str, Any]:
        trainer, scaler = self.trainer, self._scaler()
        self._layout.check()
        if leads:
            torch.save(self._weights(), checkpoint / WEIGHTS)
            torch.save(trainer.optimizer.state_dict(), checkpoint / OPTIMIZER)
        return {
            "step": trainer.state.global_step,
            "state": trainer.state,
            "control": vars(trainer.control),
            "began": self._began,
            "shapes": correction.shapes(trainer.optimizer),
            "grouping": stepping.grouping(trainer.optimizer, self.model),
            "settings": self._settings.changed(),
            "scheduler": trainer.lr_scheduler.state_dict(),
            "scaler": scaler.state_dict() if scaler else None,
            "counters": {name: getattr(trainer, name) for name in COUNTERS if hasattr(trainer, name)},
            "loss": self.loss.detach(),
            "epoch_start": self._epoch_start,
            "callbacks": {name: each.state().get("attributes", {}) for name, each in self._exportable().items()},
            "accumulation": trainer.args.gradient_accumulation_steps,
            "data": self.data.save(),
        }

    def load(self, checkpoint: Path, own: dict[str, Any], moves: Moves, tell: Callable[[str], None] | None) -> bool:
        trainer, weights, optimizer = self.trainer, read(checkpoint / WEIGHTS), read(checkpoint / OPTIMIZER)
        now = {
            name: each for name, each in self.model.state_dict().items() if name in weights or not self._is_base(name)
        }
        misfit = correction.misfit(weights, now)
        if misfit:
            raise Misfit(misfit)
        self.model.load_state_dict(weights, strict=False)
        self._frozen = {name: each for name, each in self._frozen.items() if name not in weights}
        with stepping.keeping_inner([trainer.lr_scheduler]):
            self._load_steppers(optimizer, own, tell)
        if own["scaler"] and self._scaler():
            self._scaler().load_state_dict(own["scaler"])
        state = {name: value for name, value in vars(own["state"]).items() if name not in SETTINGS}
        if tell:  # Trainer expects an entry for each of its present callbacks
            present = [*self._exportable().values(), trainer.control]
            state["stateful_callbacks"] = type(trainer.state)(stateful_callbacks=present).stateful_callbacks
        else:
            self._settings.load(own["settings"])
        vars(trainer.state).update(state, best_model_checkpoint=moves.apply(state["best_model_checkpoint"]))
        if not self.data.is_left_to_trainer:
            vars(trainer.control).update(own["control"])
        vars(trainer).update(own["counters"])
        self.loss.copy_(own["loss"])
        self._epoch_start = own["epoch_start"]
        for name, callback in self._exportable().items():
            vars(callback).update(own["callbacks"].get(name, {}))
        self._order_own_checkpoints()
        return not tell

    def load_data(self, own: dict[str, Any], mark: Mark, replay: Callable[..., Replay], recall: Any) -> str:
        return self.data.load(own, mark, replay, recall)

    def _load_steppers(self, state: dict[str, Any], own: dict[str, Any], tell: Callable[[str], None] | None) -> None:
        optimizer, scheduler = self.trainer.optimizer, self.trainer.lr_scheduler
        if not tell or own["began"]["grouping"] == self._began["grouping"]:
            stepping.regroup(optimizer, self.model, own["grouping"])
        if not tell:
            optimizer.load_state_dict(state)
            stepping.keep_precision(optimizer, state)
            scheduler.load_state_dict(own["scheduler"])
            return
        then, (kind, began) = {**own["began"]["optimizer"], "shapes": own["shapes"]}, own["began"]["scheduler"]
        is_kept = correction.load_optimizer(optimizer, state, then, self._began["optimizer"], tell)
        if is_kept and kind == self._began["scheduler"][0]:
            scheduler.load_state_dict(correction.merge(own["scheduler"], began, self._began["scheduler"][1]))

    def _order_own_checkpoints(self) -> None:
        """Trainer removes the oldest by their folders' times, and the restore has made them in no order."""
        for folder in Path(self.trainer.args.output_dir).glob("checkpoint-*"):
            newest = max((path.stat().st_mtime for path in folder.glob("*")), default=0)
            if folder.is_dir() and self.trainer.args.should_save:
                os.utime(folder, (newest, newest))

    def _weights(self) -> dict[str, Any]:
        still = self._still_frozen()
        return {name: each for name, each in self.model.state_dict().items() if not self._is_base(name, still)}

    def _is_base(self, name: str, frozen: Any = None) -> bool:
        """A quantized weight has more entries below its name."""
        frozen = self._frozen if frozen is None else frozen
        return bool(frozen) and any(name.rsplit(".", cut)[0] in frozen for cut in range(3))

    def _still_frozen(self) -> set[str]:
        parameters = self.model.named_parameters() if self._frozen else ()
        return {
            name
            for name, each in parameters
            if name in self._frozen and not each.requires_grad and each._version == self._frozen[name][0]
        }

    def _exportable(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for callback in self.trainer.callback_handler.callbacks:
            if isinstance(callback, self.module.ExportableState):
                found[unused(type(callback).__name__, found)] = callback
        return found

    def _scaler(self) -> Any:
        return getattr(self.trainer.accelerator, "scaler", None)

    def _total_loss(self) -> float:
        return float(self.trainer._total_loss_scalar + self.loss.item())

    def _updates_per_epoch(self) -> int:
        if not self.data.length:
            return int(max(self.trainer.args.max_steps, 1))
        return int(max(math.ceil(self.data.length / self.trainer.args.gradient_accumulation_steps), 1))

    def _max_steps(self) -> int:
        args = self.trainer.args
        return int(
            args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * self._updates_per_epoch())
        )


def _is_library(value: Any) -> bool:
    return type(value).__module__.startswith("transformers.")


def _local(name: str) -> Any:
    """Before version 5, the loss is a variable of the training loop."""
    frame: Any = sys._getframe()
    while name not in frame.f_code.co_varnames + frame.f_code.co_cellvars:
        frame = frame.f_back
    return frame.f_locals[name]
