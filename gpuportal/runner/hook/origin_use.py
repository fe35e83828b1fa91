"""Whether any Python has used the weights that a job starts from. This loads in scripts without Keras too."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from ..exchange import Exchange
from .pythons import Python
from .report import Reporter


def marker(exchange: Exchange) -> Path:
    return exchange.root / "origin-used"


def tell_if_unused(root: str, python: Python) -> None:
    """As a Python exits. One that a shell script runs may not be the last, so it speaks only for itself."""
    exchange = Exchange(Path(root))
    if os.getpid() != python.pid or hasattr(sys, "last_value"):
        return
    with contextlib.suppress(OSError):
        plan = exchange.read_plan()
        if not plan.origin or plan.round or marker(exchange).exists() or exchange.stopping.exists():
            return
        script = sys.argv[0]
        if python.is_entry or (not script.startswith("-") and {"keras", "tf_keras"} & set(sys.modules)):
            Reporter(exchange).notice(
                f"{Path(script).name} ended without calling fit, evaluate or predict on a Keras model, so it did not "
                f"use the weights of {plan.origin['label']}, unless it read the files itself."
            )
