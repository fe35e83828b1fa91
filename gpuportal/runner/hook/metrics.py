"""A framework's metrics as the journal holds them."""

from __future__ import annotations

import contextlib
import math
from typing import Any, Mapping


def numbers(metrics: Mapping[Any, Any]) -> dict[str, float | None]:
    """Those that are one number each, unlike a score for each class. JSON has no NaN or infinity, so None stands in."""
    found = {}
    for name, value in metrics.items():
        with contextlib.suppress(Exception):
            if not isinstance(value, str) and all(size == 1 for size in getattr(value, "shape", ())):
                number = float(value.item() if hasattr(value, "item") else value)
                found[str(name)] = number if math.isfinite(number) else None
    return found
