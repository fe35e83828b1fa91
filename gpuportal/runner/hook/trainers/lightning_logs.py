"""What `self.log` has gathered and the loggers have yet to write, which Lightning's own checkpoints leave out."""

from __future__ import annotations

from typing import Any

import torch

from . import sharing

CONNECTOR = ("_callback_metrics", "_logged_metrics", "_progress_bar_metrics", "_current_fx", "_first_loop_iter")
VALIDATION = ("_has_run", "_seen_batches_per_dataloader")
CSV_WRITER = ("metrics", "metrics_keys")


def save(trainer: Any, in_epoch: bool) -> dict[str, Any]:
    loop = trainer.fit_loop.epoch_loop
    return {
        "connector": _read(trainer._logger_connector, CONNECTOR),
        "validation": _read(loop.val_loop, VALIDATION),
        "writers": [_read(writer, CSV_WRITER) for writer in _csv_writers(trainer)],
        "results": sharing.dump(dict(loop._results), _shared(trainer)) if in_epoch else None,
    }


def load(trainer: Any, saved: dict[str, Any], is_corrected: bool) -> None:
    loop, device = trainer.fit_loop.epoch_loop, trainer.strategy.root_device
    vars(trainer._logger_connector).update(saved["connector"])
    for metrics in (trainer._logger_connector._callback_metrics, trainer._logger_connector._logged_metrics):
        metrics.update({name: value.to(device) for name, value in metrics.items() if torch.is_tensor(value)})
    vars(loop.val_loop).update(saved["validation"])
    for writer, state in zip(_csv_writers(trainer), saved["writers"]):
        vars(writer).update(state)
    # Lightning refuses a name that is logged with other settings than before.
    if saved["results"] and not is_corrected:
        loop._results.update(sharing.load(saved["results"], _shared(trainer)))


def _read(owner: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names if hasattr(owner, name)}


def _csv_writers(trainer: Any) -> list[Any]:
    writers = (getattr(logger, "_experiment", None) for logger in trainer.loggers)
    return [writer for writer in writers if hasattr(type(writer), "NAME_METRICS_FILE")]


def _shared(trainer: Any) -> dict[str, Any]:
    """What a logged result refers to, and must again refer to in the next start."""
    modules = {f"module {name}": module for name, module in trainer.lightning_module.named_modules()}
    return {"strategy": trainer.strategy, **modules}
