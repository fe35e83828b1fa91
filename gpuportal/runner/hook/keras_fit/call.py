"""One call of a model's method, and the ways to make it."""

from __future__ import annotations

import inspect
from typing import Any, Callable

from .portable import KERAS_PACKAGES


class Call:
    """Of fit, evaluate or predict."""

    def __init__(self, method: Callable[..., Any], model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model = model
        self.method = method
        self.given = dict(list(inspect.signature(method).bind(model, *args, **kwargs).arguments.items())[1:])
        self.given.update(self.given.pop("kwargs", {}))

    def one_batch(self) -> dict[str, Any]:
        """The arguments for a quiet run of one batch."""
        return {**self.given, "callbacks": None, "verbose": 0, "steps": 1}


class FitCall(Call):
    def __init__(self, method: Callable[..., Any], model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(method, model, args, kwargs)
        self.epochs = int(self.given.get("epochs", 1))
        self.initial_epoch = int(self.given.get("initial_epoch", 0))
        self.is_keras_2 = ".engine." in method.__module__
        self.has_length = False  # whether Keras knows the number of batches before the first epoch
        given = self.given.get("callbacks")
        self._container = given if type(given).__name__ == "CallbackList" else None
        self.callbacks = _flatten(self._container.callbacks if self._container else given)

    def arguments(self, scout: Any, watcher: Any, initial_epoch: int) -> dict[str, Any]:
        """The watcher goes last, so that it sees what the script's callbacks have done in each step."""
        callbacks = self._container or [scout, *self.callbacks, watcher]
        if self._container:
            self._container.callbacks[:] = [scout, *self._container.callbacks, watcher]
            for callback in (scout, watcher):
                callback.set_model(self.model)
                callback.set_params(self._container.params)
        return {**self.given, "callbacks": callbacks, "initial_epoch": initial_epoch}

    def quiet_arguments(self, scout: Any, initial_epoch: int) -> dict[str, Any]:
        return {**self.given, "callbacks": [scout], "verbose": 0, "initial_epoch": initial_epoch}

    def release(self, scout: Any, watcher: Any) -> None:
        if self._container:
            self._container.callbacks.remove(scout)
            self._container.callbacks.remove(watcher)

    def has_last_words(self) -> bool:
        """Whether code of the script's own, which may take any time, runs between the last epoch and the return."""
        modules = (getattr(callback.on_train_end, "__module__", None) or "" for callback in self.callbacks)
        return any(module.partition(".")[0] not in KERAS_PACKAGES for module in modules)

    def has_own_callbacks(self) -> bool:
        return any(is_own(callback) for callback in self.callbacks)

    def build_variables(self) -> None:
        """Train on one batch, whose effect the restore overwrites.

        Nothing less creates the variables of every subclassed model, custom train_step and optimizer.
        """
        self.method(self.model, **self.one_batch())

    def one_batch(self) -> dict[str, Any]:
        quiet = {"callbacks": None, "verbose": 0, "validation_data": None, "validation_split": 0.0}
        return {**self.given, **quiet, "epochs": 1, "initial_epoch": 0, "steps_per_epoch": 1}


def is_own(callback: Any) -> bool:
    """Whether it runs code of the script's, or of a library other than Keras."""
    kind = type(callback)
    return kind.__name__ == "LambdaCallback" or kind.__module__.partition(".")[0] not in KERAS_PACKAGES


def _flatten(callbacks: Any) -> list[Any]:
    if isinstance(callbacks, dict):
        callbacks = [callbacks[key] for key in sorted(callbacks)]
    if isinstance(callbacks, (list, tuple)):
        return [callback for item in callbacks for callback in _flatten(item)]
    return [] if callbacks is None else [callbacks]
