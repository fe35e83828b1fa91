"""One call of `Model.fit`, and the ways to make it."""

from __future__ import annotations

import inspect
from typing import Any, Callable


class FitCall:
    def __init__(self, fit: Callable[..., Any], model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model = model
        self._fit = fit
        signature = inspect.signature(fit)
        self.given = dict(list(signature.bind(model, *args, **kwargs).arguments.items())[1:])
        self.epochs = int(self.given.get("epochs", 1))
        self.initial_epoch = int(self.given.get("initial_epoch", 0))
        given = self.given.get("callbacks")
        self._container = given if type(given).__name__ == "CallbackList" else None
        self.callbacks = _flatten(self._container.callbacks if self._container else given)

    def arguments(self, watcher: Any, initial_epoch: int) -> dict[str, Any]:
        """The watcher goes last, so that it sees what the script's callbacks have done in each step."""
        callbacks = self._container or [*self.callbacks, watcher]
        if self._container:
            self._container.callbacks.append(watcher)
            watcher.set_model(self.model)
            watcher.set_params(self._container.params)
        return {**self.given, "callbacks": callbacks, "initial_epoch": initial_epoch}

    def release(self, watcher: Any) -> None:
        if self._container:
            self._container.callbacks.remove(watcher)

    def build_variables(self) -> None:
        """Train on one batch, whose effect the restore overwrites.

        Nothing less creates the variables of every subclassed model, custom train_step and optimizer.
        """
        quiet = {"callbacks": None, "verbose": 0, "validation_data": None, "validation_split": 0.0}
        self._fit(self.model, **{**self.given, **quiet, "epochs": 1, "initial_epoch": 0, "steps_per_epoch": 1})


def _flatten(callbacks: Any) -> list[Any]:
    if isinstance(callbacks, dict):
        callbacks = [callbacks[key] for key in sorted(callbacks)]
    if isinstance(callbacks, (list, tuple)):
        return [callback for item in callbacks for callback in _flatten(item)]
    return [] if callbacks is None else [callbacks]
