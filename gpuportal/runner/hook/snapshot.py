"""The state of one fit call, as files in a checkpoint."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import best_files, plain, variables
from .call import FitCall
from .callback_state import CallbackState
from .outputs import Outputs
from .seeding import Seeding

FORMAT = 1


@dataclass(frozen=True)
class Mark:
    """Where in the script a checkpoint was made."""

    fit: int  # which call, from 1
    initial_epoch: int
    epochs: int
    epoch: int
    position: int
    finished: bool

    @classmethod
    def read(cls, checkpoint: Path) -> Mark:
        return cls(**_read_record(checkpoint)["mark"])


class FitState:
    def __init__(self, call: FitCall, outputs: Outputs, seeding: Seeding) -> None:
        self._call = call
        self._outputs = outputs
        self._seeding = seeding
        self.callbacks = CallbackState(call.callbacks)
        # Keras's History hears of an epoch after the checkpoint is made, so this is a copy of what it will hold.
        self.history: dict[str, list[Any]] = {}
        self.epochs_done: list[int] = []
        self.params: dict[str, Any] = {}

    def add_epoch(self, index: int, logs: dict[str, Any]) -> None:
        self.epochs_done.append(index)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(_plain_metric(value))

    def save(self, checkpoint: Path, mark: Mark) -> None:
        groups = variables.groups(self._call.model)
        layout = variables.layout(groups)
        plain.save_arrays(checkpoint / "weights.npz", variables.read(groups.pop(variables.WEIGHTS)))
        encoder = plain.Encoder()
        state = encoder.encode(
            {
                "variables": {name: variables.read(group) for name, group in groups.items()},
                "shared_seed": variables.read(variables.shared_seed_state()),
                "callbacks": self.callbacks.read(),
                "history": self.history,
                "epochs_done": self.epochs_done,
                "params": {name: _plain_metric(value) for name, value in self.params.items()},
                "stopped": bool(self._call.model.stop_training),
                "random": self._seeding.state(),
            }
        )
        plain.save_arrays(checkpoint / "state.npz", encoder.arrays)
        record = {
            "format": FORMAT,
            "mark": asdict(mark),
            "layout": layout,
            "callbacks": self.callbacks.kinds(),
            "outputs": self._outputs.save(checkpoint, sum(path.stat().st_size for path in checkpoint.iterdir())),
            "best_files": best_files.save(self._call.callbacks, self._outputs.folder, checkpoint),
            "state": state,
        }
        (checkpoint / "state.json").write_bytes(json.dumps(record, allow_nan=False).encode())

    def misfit(self, checkpoint: Path) -> str | None:
        """Build what the model has yet to build, and say why the checkpoint does not belong to this call, if so."""
        record, call = _read_record(checkpoint), self._call
        mark = Mark(**record["mark"])
        if (mark.initial_epoch, mark.epochs) != (call.initial_epoch, call.epochs):
            return (
                f"it was made by a fit of epochs {mark.initial_epoch + 1} to {mark.epochs}, and this one is of "
                f"epochs {call.initial_epoch + 1} to {call.epochs}"
            )
        if record["callbacks"] != self.callbacks.kinds():
            return f"it was made with the callbacks {record['callbacks']}, and this fit has {self.callbacks.kinds()}"
        if not call.model.built or self._difference(record):
            call.build_variables()
        return self._difference(record)

    def restore(self, checkpoint: Path) -> None:
        record = _read_record(checkpoint)
        state = plain.decode(record["state"], plain.load_arrays(checkpoint / "state.npz"))
        values = {variables.WEIGHTS: plain.load_arrays(checkpoint / "weights.npz"), **state["variables"]}
        for name, group in variables.groups(self._call.model).items():
            variables.assign(group, values[name])
        variables.assign(variables.shared_seed_state(), state["shared_seed"])
        self._call.model.stop_training = state["stopped"]
        self.callbacks.restore(state["callbacks"])
        self.history, self.epochs_done, self.params = state["history"], state["epochs_done"], state["params"]
        self._outputs.restore(checkpoint, record["outputs"])
        best_files.restore(self._call.callbacks, self._outputs.folder, checkpoint, record["best_files"])
        self._seeding.restore(state["random"])

    def fill(self, history: Any) -> None:
        """Give a Keras History the epochs of earlier starts."""
        history.history = {name: list(values) for name, values in self.history.items()}
        history.epoch = list(self.epochs_done)

    def _difference(self, record: dict[str, Any]) -> str | None:
        return variables.difference(record["layout"], variables.layout(variables.groups(self._call.model)))


def _read_record(checkpoint: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads((checkpoint / "state.json").read_bytes())
    if record["format"] != FORMAT:
        raise ValueError(f"state.json has format {record['format']}, and this runner reads format {FORMAT}")
    return record


def _plain_metric(value: Any) -> Any:
    if hasattr(value, "numpy"):
        value = np.asarray(value.numpy())
    try:
        plain.Encoder().encode(value)
    except plain.NotPlain:
        return None
    return value
