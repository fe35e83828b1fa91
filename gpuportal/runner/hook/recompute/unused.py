"""Tell the user if a job's memory budget met no fit call. This loads in scripts without Keras too."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from ...exchange import Exchange
from ..pythons import Python
from ..report import Reporter


def marker(exchange: Exchange) -> Path:
    return exchange.root / "memory-budget-used"


def tell_if_unused(root: str, python: Python) -> None:
    """As a Python exits, after a failure too. One that a shell script runs speaks only if it has a framework."""
    exchange = Exchange(Path(root))
    has_failed_early = hasattr(sys, "last_value") and {"keras", "tf_keras"} & set(sys.modules)
    if os.getpid() != python.pid or python.rank or has_failed_early:
        return
    with contextlib.suppress(OSError):
        may_train = python.is_entry or {"jax", "tensorflow", "torch"} & set(sys.modules)
        if may_train and not (marker(exchange).exists() or exchange.stopping.exists()):
            Reporter(exchange).notice_once(
                f"The memory budget did nothing in {Path(sys.argv[0]).name}, which called no Keras model's fit."
            )
