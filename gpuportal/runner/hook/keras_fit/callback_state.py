"""What the script's callbacks have learnt during a fit."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ..plain import Encoder, NotPlain
from .portable import KERAS_PACKAGES

# Of Keras's own callbacks, only these are state. The rest is settings, handles and caches.
KERAS_STATE = frozenset(
    {
        "best",
        "best_epoch",
        "best_weights",
        "cooldown_counter",
        "epochs_since_last_save",
        "stopped_epoch",
        "wait",
        "_batches_seen_since_last_saving",
        "_ema_weights_in_model",
        "_last_batch_seen",
    }
)
# Keras sets these anew in each process. It flips the sign of min_delta, so a restored one would be flipped twice.
SET_BY_KERAS = frozenset({"append_header", "keys", "min_delta", "params"})
MOST_ITEMS = 100_000


class CallbackState:
    """Made before the fit begins, so that settings and data that the script gave a callback are not saved."""

    def __init__(self, callbacks: list[Any]) -> None:
        self._callbacks = callbacks
        self._before = [_plain_attributes(callback) for callback in callbacks]
        self._at_begin = self._before

    def kinds(self) -> list[str]:
        return [type(callback).__name__ for callback in self._callbacks]

    def note_begin(self) -> None:
        self._at_begin = [_plain_attributes(callback) for callback in self._callbacks]

    def settings(self) -> list[list[str]]:
        """The attributes that are still as on_train_begin left them. A corrected script has the say on those."""
        return [
            [name for name, encoding in _plain_attributes(callback).items() if _same(encoding, at_begin.get(name))]
            for callback, at_begin in zip(self._callbacks, self._at_begin)
        ]

    def read(self) -> list[dict[str, Any]]:
        return [
            {
                name: getattr(callback, name)
                for name, encoding in _plain_attributes(callback).items()
                if name in KERAS_STATE or not _same(encoding, before.get(name))
            }
            for callback, before in zip(self._callbacks, self._before)
        ]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for callback, state in zip(self._callbacks, states):
            if getattr(callback, "monitor_op", True) is None:
                # Some versions of Keras would do this after the next epoch, and forget the best score in doing so.
                with contextlib.suppress(AttributeError, ValueError):
                    callback._set_monitor_op()
            for name, value in state.items():
                current = getattr(callback, name, None)
                # In place, because the script may hold the same list or dict under a name of its own.
                if type(current) is type(value) is list and name not in KERAS_STATE:
                    current[:] = value
                elif type(current) is type(value) is dict:
                    current.clear()
                    current.update(value)
                else:
                    setattr(callback, name, value)


def describe(callback: Any) -> dict[str, str]:
    """What a callback's state means depends on all of this but `file`, which only tells two of a kind apart."""
    file = Path(str(getattr(callback, "filepath", "")))
    settings = {name: getattr(callback, name, None) for name in ("monitor", "mode", "save_weights_only")}
    plain = {name: str(value) for name, value in settings.items() if isinstance(value, (str, bool))}
    return {"kind": type(callback).__name__, **plain, "suffix": file.suffix, "file": file.name}


def _plain_attributes(callback: Any) -> dict[str, tuple[Any, list[Any]]]:
    from_keras = type(callback).__module__.partition(".")[0] in KERAS_PACKAGES
    found = {}
    for name, value in list(vars(callback).items()):
        if name in KERAS_STATE or not (from_keras or name in SET_BY_KERAS):
            encoder = Encoder(MOST_ITEMS)
            try:
                found[name] = (encoder.encode(value), encoder.arrays)
            except (NotPlain, RecursionError):
                continue
    return found


def _same(now: tuple[Any, list[Any]], before: tuple[Any, list[Any]] | None) -> bool:
    return before is not None and now[0] == before[0] and all(new is old for new, old in zip(now[1], before[1]))
