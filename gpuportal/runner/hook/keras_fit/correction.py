"""Fit a checkpoint to a script that the user has corrected. The weights must fit; the rest is kept where it does."""

from __future__ import annotations

import math
import numbers
from typing import Any, Callable

import numpy as np

from ..record import Saved
from . import probe, variables
from .call import FitCall
from .callback_state import KERAS_STATE, describe

RATE_CALLBACKS = frozenset({"LearningRateScheduler", "ReduceLROnPlateau"})


def given_rates(model: Any) -> dict[str, float]:
    """The learning rates as the script set them. Read before a restore or a callback changes them."""
    rates = {name: variables.rate_variable(optimizer) for name, optimizer in variables.optimizers(model).items()}
    given = {name: float(rate.numpy()) for name, rate in rates.items() if rate is not None}
    return {name: rate for name, rate in given.items() if math.isfinite(rate)}


def describe_optimizers(model: Any, groups: dict[str, list[Any]], rates: dict[str, float]) -> dict[str, Any]:
    described = {}
    for name, optimizer in variables.optimizers(model).items():
        rate = variables.rate_variable(optimizer)
        described[name] = {
            "kind": type(getattr(optimizer, "inner_optimizer", optimizer)).__name__,
            "rate_index": next((index for index, each in enumerate(groups[name]) if each is rate), None),
            "given_rate": rates.get(name),
        }
    return described


class Correction:
    def __init__(self, call: FitCall, saved: Saved, tell: Callable[[str], None]) -> None:
        self._call = call
        self._saved = saved
        self._tell = tell
        self._record = saved.read()
        self._rates = given_rates(call.model)
        self._metrics: list[str] = []
        self._partners = self._pair_callbacks()

    def misfit(self) -> str | None:
        self._metrics = list(probe.build(self._call).history)
        shapes = self._record["layout"][variables.WEIGHTS]
        return variables.weights_difference(shapes, self._record.get("weight_names", []), self._call.model)

    def tell_epochs(self, number: int, drops_later_calls: bool) -> None:
        mark, epochs = self._saved.mark, self._call.epochs
        if epochs == mark.epochs:
            return
        change = f"Fit call {number} now ends at epoch {epochs} instead of {mark.epochs}"
        if epochs < mark.epoch:
            self._tell(f"{change}. It had already reached epoch {mark.epoch}, and keeps those weights.")
        elif drops_later_calls:
            self._tell(f"{change}, so it goes on after epoch {mark.epoch}. The calls after it are trained again.")
        else:
            self._tell(f"{change}.")

    def tell_uploads(self, names: set[str]) -> None:
        if names:
            self._tell(
                f"Checkpoint {self._saved.name} holds the script's changes to {', '.join(sorted(names)[:5])}. They "
                "are not restored, so that what you uploaded stays."
            )

    def new_metrics(self, history: dict[str, list[Any]]) -> list[str]:
        validates = self._call.given.get("validation_data") is not None or self._call.given.get("validation_split")
        new = [name for name in self._metrics if name not in history]
        if validates:
            new += [f"val_{name}" for name in (new if "val_loss" in history else self._metrics)]
        new = [name for name in new if name not in history]
        if new:
            self._tell(f"Earlier epochs did not measure {', '.join(new)}, so the History has NaN for them.")
        return new

    def variable_values(self, saved: dict[str, list[Any]], history: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """The values to assign, by group. A group that is left out stays as the script made it."""
        groups = variables.groups(self._call.model)
        values = {}
        for name, now in describe_optimizers(self._call.model, groups, self._rates).items():
            # Old checkpoints do not describe their optimizers.
            then = self._record.get("optimizers", {}).get(name) or {**now, "given_rate": None}
            kept = list(saved.get(name, []))
            has_rate = then["rate_index"] is not None and then["rate_index"] < len(kept)
            saved_rate = float(np.ravel(kept.pop(then["rate_index"]))[0]) if has_rate else None
            wanted = [each for index, each in enumerate(groups[name]) if index != now["rate_index"]]
            if name not in saved or then["kind"] != now["kind"] or not _same_shapes(kept, wanted):
                self._tell(
                    f"The optimizer ({now['kind']}) is not the one in checkpoint {self._saved.name}, or has other "
                    "variables. The weights are restored, and the optimizer starts afresh."
                )
                continue
            if now["rate_index"] is not None:
                first = then["given_rate"] if "optimizers" in self._record else self._guess_rate(saved_rate, history)
                kept.insert(now["rate_index"], self._choose_rate(now["given_rate"], first, saved_rate))
            elif saved_rate is not None:
                self._tell("The learning rate now follows the script's schedule, from the step that was reached.")
            values[name] = kept
        if _same_shapes(saved[variables.LOOSE], groups[variables.LOOSE]):
            values[variables.LOOSE] = saved[variables.LOOSE]
        else:
            self._tell("The model's random states and variables other than weights have changed, and start afresh.")
        return values

    def callback_states(self, saved: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The state for each of the call's callbacks."""
        settings = self._record.get("callback_settings") or [[] for _ in saved]
        states: list[dict[str, Any]] = [{} for _ in self._call.callbacks]
        for then, now in self._partners.items():
            callback = self._call.callbacks[now]
            states[now] = {
                name: value
                for name, value in saved[then].items()
                if name in KERAS_STATE or (name not in settings[then] and _suits(value, getattr(callback, name, None)))
            }
        new = [
            type(each).__name__ for now, each in enumerate(self._call.callbacks) if now not in self._partners.values()
        ]
        if new:
            self._tell(f"New or changed callbacks know nothing of the earlier epochs: {', '.join(new)}.")
        return states

    def in_saved_order(self) -> list[Any]:
        """With None for each that is gone."""
        places = range(len(self._record["callbacks"]))
        return [self._call.callbacks[self._partners[then]] if then in self._partners else None for then in places]

    def _pair_callbacks(self) -> dict[int, int]:
        """From a saved callback's place to its place in this call."""
        saved = self._record.get("callback_details") or [{"kind": kind} for kind in self._record["callbacks"]]
        current = [describe(callback) for callback in self._call.callbacks]
        pairs: dict[int, int] = {}
        for ignored in ("", "file"):
            for then, details in enumerate(saved):
                for now, candidate in enumerate(current):
                    is_free = then not in pairs and now not in pairs.values()
                    if is_free and all(candidate.get(key) == details[key] for key in details if key != ignored):
                        pairs[then] = now
        return pairs

    def _choose_rate(self, given: float, first: float | None, saved: float | None) -> float:
        """`first` is what the old script gave, and `saved` what its callbacks had made of that."""
        if saved is None or math.isclose(given, saved, rel_tol=1e-6):
            return given
        gone = {kind for then, kind in enumerate(self._record["callbacks"]) if then not in self._partners}
        if first is not None and math.isclose(given, first, rel_tol=1e-6) and not gone & RATE_CALLBACKS:
            self._tell(f"The learning rate goes on at {saved:g}, to which training had taken it from {given:g}.")
            return saved
        self._tell(f"The script's learning rate, {given:g}, replaces the saved {saved:g}.")
        return given

    def _guess_rate(self, saved: float | None, history: dict[str, list[Any]]) -> float | None:
        """What the script gave, for a checkpoint that does not say. Callbacks that change the rate also log it."""
        kinds = self._record["callbacks"]
        logged = history.get("learning_rate") or history.get("lr")
        if "LearningRateScheduler" in kinds:  # it logs only its own result, so take the script for unchanged
            return next(iter(self._rates.values()), None)
        return float(logged[0]) if logged else saved


def _same_shapes(values: list[Any], group: list[Any]) -> bool:
    return [tuple(value.shape) for value in values] == [tuple(variable.shape) for variable in group]


def _suits(saved: Any, current: Any) -> bool:
    """A corrected callback may keep something else under the same name."""
    both_numbers = all(isinstance(each, (numbers.Number, np.ndarray, np.generic)) for each in (saved, current))
    return current is None or both_numbers or type(saved) is type(current)
