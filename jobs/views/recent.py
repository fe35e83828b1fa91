"""A process's memory of the last few seconds."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Value = TypeVar("Value")


class Recent:
    """What this process has just worked out. Of several threads that want one value, only the first makes it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[float, threading.Lock, list[Any]]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            now = time.monotonic()
            while self._entries and self._entries[oldest := next(iter(self._entries))][0] < now:
                del self._entries[oldest]
            _, making, made = self._entries.setdefault(key, (now + self._seconds, threading.Lock(), []))
        with making:
            if not made:
                made.append(make())
        return cast(Value, made[0])
