"""The state of one fit call, as files in a checkpoint."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from .. import packing, plain, record
from ..outputs import Outputs
from ..record import Mark, Saved
from ..seeding import Seeding
from . import best_files, variables
from .call import FitCall
from .callback_state import CallbackState, describe
from .correction import Correction, describe_optimizers, given_rates
from .history import History, plain_metric
from .reach import Reach

if TYPE_CHECKING:
    from .course import Course

MOST_HOLDS = 40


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
    def __init__(
        self, call: FitCall, outputs: Outputs, seeding: Seeding, source: Callable[[], dict[str, Any]], rank: int
    ) -> None:
        self._rank = rank
        self._call = call
        self._outputs = outputs
        self._seeding = seeding
        self._source = source
        self._given_rates = given_rates(call.model)
        self.callbacks = CallbackState(call.callbacks)
        self.reach = Reach(call, outputs.folder)
        self.course: Course | None = None
        self.review: Callable[[], list[str]] = list  # says why a resume from here would not be exact
        self.history = History()
        self.params: dict[str, Any] = {}

    def capture(self, checkpoint: Path, mark: Mark, contents: packing.Contents) -> Arrays:
        """Write all but the arrays. `contents` is what the folder's archive holds already."""
        model, leads = self._call.model, not self._rank
        if not leads:
            checkpoint = _of_rank(checkpoint, self._rank)
            checkpoint.mkdir()
        groups = variables.groups(model)
        encoder = plain.Encoder()
        encoded_callbacks = encoder.encode(self.callbacks.read())
        changed = self.reach.read()
        encoded_reach = encoder.encode(changed)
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
                "inexact": self.review(),
                "course": self.course.describe(bool(mark.step)) if self.course else None,
            }
        )
        state["dict"] += [["callbacks", encoded_callbacks], ["reach", encoded_reach]]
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
            "state": state,
        }
        if leads:
            fields["outputs"] = self._outputs.save(checkpoint, arrays.size, contents)
            fields["best_files"] = best_files.save(self._call.callbacks, self._outputs.folder, checkpoint)
            arrays.holds.extend(self._holds(mark, [key for _, key in changed], fields["outputs"]))
        (checkpoint / record.RECORD).write_bytes(json.dumps(fields, allow_nan=False).encode())
        return arrays

    def other_call(self, saved: Saved) -> str | None:
        """Say why the checkpoint does not belong to this call, if its arguments show that."""
        fields, call, mark = saved.read(), self._call, saved.mark
        if (mark.initial_epoch, mark.epochs) != (call.initial_epoch, call.epochs):
            return (
                f"it was made by a fit of epochs {mark.initial_epoch + 1} to {mark.epochs}, and this one is of "
                f"epochs {call.initial_epoch + 1} to {call.epochs}"
            )
        if fields["callbacks"] != self.callbacks.kinds():
            return f"it was made with the callbacks {fields['callbacks']}, and this fit has {self.callbacks.kinds()}"
        return None

    def other_model(self, saved: Saved) -> str | None:
        fields, model = saved.read(), self._call.model
        layout = fields["layout"]
        of_weights = variables.weights_difference(layout[variables.WEIGHTS], fields.get("weight_names", []), model)
        return of_weights or variables.difference(layout, variables.layout(variables.groups(model)))

    def restore_variables(self, saved: Saved, values: dict[str, list[Any]]) -> None:
        values = {**values, variables.WEIGHTS: plain.load_arrays(saved.folder / record.WEIGHTS)}
        for name, group in variables.groups(self._call.model).items():
            variables.restore(group, values.get(name, []), f"the {name}")

    def restore(self, saved: Saved, correction: Correction | None, crowded: bool) -> list[str]:
        """All but the random state. Return the script's variables that could not be restored."""
        fields, state, model = saved.read(), load(saved), self._call.model
        values, callback_states, in_saved_order = state["variables"], state["callbacks"], self._call.callbacks
        self.history.values, self.history.epochs, self.params = state["history"], state["epochs_done"], state["params"]
        uploads: set[str] = set()
        if correction:
            values = correction.variable_values(values, self.history.values)
            callback_states, in_saved_order = correction.callback_states(callback_states), correction.in_saved_order()
            uploads = set() if self._rank else self._outputs.corrected_uploads(fields["outputs"])
            correction.tell_uploads(uploads)
            self.history.add_metrics(correction.new_metrics(self.history.values))
        self.restore_variables(saved, values)
        variables.restore(variables.shared_seed_state(), state["shared_seed"], "Keras's seed states")
        model.stop_training = state["stopped"]
        self.callbacks.restore(callback_states)
        if not self._rank:
            self._outputs.restore(saved.folder, fields["outputs"], uploads, crowded)
            best_files.restore(in_saved_order, self._outputs.folder, saved.folder, fields["best_files"], uploads)
        return self.reach.restore(state.get("reach", {}), bool(correction))

    def _holds(self, mark: Mark, names: list[Any], outputs: dict[str, Any]) -> list[str]:
        model = self._call.model
        files = len(outputs["fresh"]) - len(outputs["left_out"])
        holds = [f"model ({type(model).__name__}): weights"]
        holds += [f"optimizer ({type(each).__name__})" for each in variables.optimizers(model).values()]
        holds += ["History", "random state"]
        if self.course:
            holds += ["data order"] * self.course.keeps_order + ["metrics of the epoch under way"] * bool(mark.step)
        holds += [f"{files} file{'s' * (files > 1)} that the script wrote"] * bool(files)
        holds += [f"callback ({kind})" for kind, state in zip(self.callbacks.kinds(), self.callbacks.read()) if state]
        return list(dict.fromkeys([*holds, *(name for name in names if isinstance(name, str))]))[:MOST_HOLDS]


def own(saved: Saved, rank: int) -> Saved:
    """Each worker has a whole state of its own. One that the saving start did not have takes the first one's."""
    if not rank or not _of_rank(saved.folder, rank).exists():
        return saved
    part = Saved(_of_rank(saved.folder, rank))
    part.name = saved.name
    return part


def _of_rank(checkpoint: Path, rank: int) -> Path:
    return checkpoint / f"rank-{rank}"


def load(saved: Saved) -> dict[str, Any]:
    state: dict[str, Any] = plain.decode(saved.read()["state"], plain.load_arrays(saved.folder / record.STATE))
    return state
