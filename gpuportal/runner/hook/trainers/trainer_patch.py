"""Wrap Hugging Face's `Trainer.train`, which its subclasses reach too."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from ...protection import TRAINER
from ..process import Process
from ..wrapping import Method, wrap
from .call import Call, decline
from .trainer_run import Run
from .trainer_state import TrainerParts

SHARDED = {"is_deepspeed_enabled": "DeepSpeed", "is_fsdp_enabled": "FSDP", "is_tp_enabled": "tensor parallelism"}


def hook(module: Any, process: Process) -> None:
    wrap(module.Trainer, "train", functools.partial(_train, module, process))


def _train(module: Any, process: Process, original: Method, args: Any, kwargs: Any) -> Any:
    if process.is_following or not process.is_main():
        return original(*args, **kwargs)
    training = run = None
    with process.guard(None):
        given = inspect.signature(original).bind(*args, **kwargs)
        obstacle = _obstacle(args[0], given.arguments.get("trial"))
        training = None if obstacle else process.join()
        if training:
            training.begin_across_nodes()
        if training and training.ranks.count != args[0].args.world_size:
            obstacle, training = "training in processes that do not work together", None
        if obstacle:
            decline(process, TRAINER, obstacle)
    if training is None:
        process.is_following = True
        try:
            return original(*args, **kwargs)
        finally:
            process.is_following = False
    with process.following(training):
        with process.guard(None):
            parts = TrainerParts(args[0], module)
            run = Run(Call(process, training, parts), parts, process)
        if run is None:
            return original(*args, **kwargs)
        try:
            given.arguments["resume_from_checkpoint"] = run.prepare(given.arguments.get("resume_from_checkpoint"))
            given.apply_defaults()
            return original(*given.args, **given.kwargs)
        finally:
            run.close()


def _obstacle(trainer: Any, trial: Any) -> str:
    if not hasattr(trainer, "_load_callback_state"):
        return "the Trainer of so old a version of transformers"
    if trial is not None:
        return "a hyperparameter search"
    if trainer.args.device.type == "xla":
        return "training on XLA"
    if getattr(trainer, "is_distributed_loading_by_transformers", False):
        return "a model that is sharded over ranks"
    return next((name for flag, name in SHARDED.items() if getattr(trainer, flag, False)), "")
