"""A copy of what Keras's History will hold, since that hears of an epoch only after the checkpoint is made."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import plain


class History:
    def __init__(self) -> None:
        self.values: dict[str, list[Any]] = {}
        self.epochs: list[int] = []

    def add(self, index: int, logs: dict[str, Any]) -> None:
        self.epochs.append(index)
        for name, value in logs.items():
            self.values.setdefault(name, []).append(plain_metric(value))

    def fill(self, history: Any) -> None:
        """Give a Keras History the epochs of earlier starts."""
        history.history = {name: list(values) for name, values in self.values.items()}
        history.epoch = list(self.epochs)

    def last_logs(self) -> dict[str, Any]:
        return {name: values[-1] for name, values in self.values.items()}

    def add_metrics(self, names: list[str]) -> None:
        """Scripts plot and tabulate their History, which takes lists of one length."""
        for name in names:
            self.values.setdefault(name, [math.nan] * len(self.epochs))

    def match_metrics(self, names: list[str], history: Any) -> None:
        """Make the earlier epochs, here and in Keras's History, have the metrics of a corrected script's first."""
        for name, values in list(self.values.items()):
            # Validation need not happen in every epoch.
            base = name[len("val_") :] if name.startswith("val_") else name
            if name not in names and (len(values) == len(self.epochs) or base not in names):
                del self.values[name]
                history.history.pop(name, None)
        new = [name for name in names if name not in self.values]
        self.add_metrics(new)
        for name in new:
            history.history[name] = self.values[name] + history.history.get(name, [])


def plain_metric(value: Any) -> Any:
    if hasattr(value, "numpy"):
        value = np.asarray(value.numpy())
    try:
        plain.Encoder().encode(value)
    except plain.NotPlain:
        return None
    return value
