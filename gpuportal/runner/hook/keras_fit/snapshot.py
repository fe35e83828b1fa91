"""The state of one fit call, as files in a checkpoint."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Callable

from .. import packing, plain, record
from ..outputs import Outputs
from ..record import Mark, Saved
from ..seeding import Seeding
from . import best_files, variables
from .call import FitCall
from .callback_state import CallbackState, describe
from .correction import Correction, describe_optimizers, given_rates
from .history import History, plain_metric


@dataclass(frozen=True)
class Arrays:
    """The part of a checkpoint that is a copy in memory, and so may be written while training goes on."""

    folder: Path
    weights: list[Any]
    state: list[Any]
    holds: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in (*self.weights, *self.state))

    def write(self) -> None:
        plain.save_arrays(self.folder / record.WEIGHTS, self.weights)
        plain.save_arrays(self.folder / record.STATE, self.state)
        self.weights.clear()
        self.state.clear()


class FitState:
    def __init__(self, call: FitCall, outputs: Outputs, seeding: Seeding, source: Callable[[], dict[str, Any]]) -> None:
        self._call = call
        self._outputs = outputs
        self._seeding = seeding
        self._source = source
        self._given_rates = given_rates(call.model)
        self.callbacks = CallbackState(call.callbacks)
        self.history = History()
        self.params: dict[str, Any] = {}

    def capture(self, checkpoint: Path, mark: Mark, contents: packing.Contents) -> Arrays:
        """Write all but the arrays. `contents` is what the folder's archive holds already."""
        model = self._call.model
        groups = variables.groups(model)
        encoder = plain.Encoder()
        encoded_callbacks = encoder.encode(self.callbacks.read())
        encoder.arrays[:] = [array.copy() for array in encoder.arrays]  # a callback may change its own in place
        state = encoder.encode(
            {
                "variables": {name: variables.read(each) for name, each in groups.items() if name != variables.WEIGHTS},
                "shared_seed": variables.read(variables.shared_seed_state()),
                "history": self.history.values,
                "epochs_done": self.history.epochs,
                "params": {name: plain_metric(value) for name, value in self.params.items()},
                "stopped": mark.stopped,
                "random": self._seeding.state(),
            }
        )
        state["dict"].append(["callbacks", encoded_callbacks])
        arrays = Arrays(checkpoint, variables.read(groups[variables.WEIGHTS]), encoder.arrays)
        fields = {
            "format": record.FORMAT,
            "mark": asdict(mark),
            **self._source(),
            "layout": variables.layout(groups),
            "weight_names": variables.names(groups[variables.WEIGHTS]),
            "optimizers": describe_optimizers(model, groups, self._given_rates),
            "callbacks": self.callbacks.kinds(),
            "callback_details": [describe(callback) for callback in self._call.callbacks],
            "callback_settings": self.callbacks.settings(),
            "outputs": self._outputs.save(checkpoint, arrays.size, contents),
            "best_files": best_files.save(self._call.callbacks, self._outputs.folder, checkpoint),
            "state": state,
        }
        (checkpoint / record.RECORD).write_bytes(json.dumps(fields, allow_nan=False).encode())
        return arrays

    def misfit(self, saved: Saved) -> str | None:
        """Build what the model has yet to build, and say why the checkpoint does not belong to this call, if so."""
        fields, call, mark = saved.read(), self._call, saved.mark
        if (mark.initial_epoch, mark.epochs) != (call.initial_epoch, call.epochs):
            return (
                f"it was made by a fit of epochs {mark.initial_epoch + 1} to {mark.epochs}, and this one is of "
                f"epochs {call.initial_epoch + 1} to {call.epochs}"
            )
        if fields["callbacks"] != self.callbacks.kinds():
            return f"it was made with the callbacks {fields['callbacks']}, and this fit has {self.callbacks.kinds()}"
        if not call.model.built or self._difference(fields):
            call.build_variables()
        return self._difference(fields)

    def restore(self, saved: Saved, correction: Correction | None, crowded: bool) -> None:
        fields, model = saved.read(), self._call.model
        state = plain.decode(fields["state"], plain.load_arrays(saved.folder / record.STATE))
        values, callback_states, in_saved_order = state["variables"], state["callbacks"], self._call.callbacks
        self.history.values, self.history.epochs, self.params = state["history"], state["epochs_done"], state["params"]
        uploads: set[str] = set()
        if correction:
            values = correction.variable_values(values, self.history.values)
            callback_states, in_saved_order = correction.callback_states(callback_states), correction.in_saved_order()
            uploads = self._outputs.corrected_uploads(fields["outputs"])
            correction.tell_uploads(uploads)
            self.history.add_metrics(correction.new_metrics(self.history.values))
        values[variables.WEIGHTS] = plain.load_arrays(saved.folder / record.WEIGHTS)
        for name, group in variables.groups(model).items():
            variables.assign(group, values.get(name, []))
        variables.assign(variables.shared_seed_state(), state["shared_seed"])
        model.stop_training = state["stopped"]
        self.callbacks.restore(callback_states)
        self._outputs.restore(saved.folder, fields["outputs"], uploads, crowded)
        best_files.restore(in_saved_order, self._outputs.folder, saved.folder, fields["best_files"], uploads)
        self._seeding.restore(state["random"])

    def _difference(self, fields: dict[str, Any]) -> str | None:
        model, layout = self._call.model, fields["layout"]
        of_weights = variables.weights_difference(layout[variables.WEIGHTS], fields.get("weight_names", []), model)
        return of_weights or variables.difference(layout, variables.layout(variables.groups(model)))
