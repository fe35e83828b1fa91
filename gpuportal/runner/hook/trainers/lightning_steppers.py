"""Lightning's optimizers and schedulers, which a script may extend or replace from a hook."""

from __future__ import annotations

import collections
from typing import Any

from . import sharing, stepping


class Steppers:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self.first = self.present()
        self._groupings = self._read_groupings()

    def present(self) -> list[Any]:
        return [*self._trainer.optimizers, *(config.scheduler for config in self._trainer.lr_scheduler_configs)]

    def save(self) -> dict[str, Any]:
        return {"began": self._groupings, "groupings": self._read_groupings(), "replaced": self._dump_replaced()}

    def load(self, saved: dict[str, Any], is_corrected: bool) -> None:
        """Make them ready for their state."""
        trainer = self._trainer
        if saved["replaced"]:
            states: list[Any] = [collections.defaultdict(dict) for _ in saved["groupings"]]
            optimizers, configs = sharing.load(saved["replaced"], self._shared(states))
            trainer.strategy.optimizers, trainer.strategy.lr_scheduler_configs = optimizers, configs
        if not is_corrected or saved["began"] == self._groupings:
            for optimizer, grouping in zip(trainer.optimizers, saved["groupings"]):
                stepping.regroup(optimizer, trainer.lightning_module, grouping)

    def _dump_replaced(self) -> bytes | None:
        trainer, first = self._trainer, list(map(id, self.first))
        kinds = {kind.__name__ for callback in trainer.callbacks for kind in type(callback).__mro__}
        if list(map(id, self.present())) == first or "StochasticWeightAveraging" in kinds:  # it makes its own again
            return None
        for optimizer in trainer.optimizers:
            # Pickling an optimizer drops its attributes, and only PyTorch's are known to need none.
            if id(optimizer) not in first and not type(optimizer).__module__.startswith("torch.optim."):
                raise ValueError(f"training has replaced an optimizer with a {type(optimizer).__name__}")
        shared = self._shared([each.state for each in trainer.optimizers])
        return sharing.dump((list(trainer.optimizers), list(trainer.lr_scheduler_configs)), shared)

    def _shared(self, states: list[Any]) -> dict[str, Any]:
        model = self._trainer.lightning_module
        return {
            **{f"module {name}": each for name, each in model.named_modules()},
            **{f"parameter {name}": each for name, each in model.named_parameters()},
            **{f"first {number}": each for number, each in enumerate(self.first)},
            **{f"state {number}": each for number, each in enumerate(states)},
        }

    def _read_groupings(self) -> list[Any]:
        return [stepping.grouping(each, self._trainer.lightning_module) for each in self._trainer.optimizers]
