"""Doing things no more often than a setting allows."""

import math
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone


class Every:
    def __init__(self) -> None:
        self._last = -math.inf

    def due(self, seconds: float) -> bool:
        """True if that long has passed since it was last true."""
        now = time.monotonic()
        if now - self._last < seconds:
            return False
        self._last = now
        return True

    def hurry(self) -> None:
        self._last = -math.inf


class Sparingly:
    """Gives some work at most a tenth of a core, however much of it there is."""

    def __init__(self) -> None:
        self._next = -math.inf

    def run(self, work: Callable[[], None]) -> None:
        if time.monotonic() >= self._next:
            began = time.thread_time()
            work()
            self._next = time.monotonic() + 9 * (time.thread_time() - began)


def retry_time(failures: int = 0) -> datetime:
    return timezone.now() + timedelta(seconds=settings.RETRY_SECONDS * 2 ** min(failures, 6))


def later(since: datetime) -> datetime:
    """For something that has been waited for since then: the longer that is, the less often it is asked for."""
    tenth = (timezone.now() - since).total_seconds() / 10
    return timezone.now() + timedelta(seconds=min(max(tenth, settings.RETRY_SECONDS), 64 * settings.RETRY_SECONDS))


def soon() -> datetime:
    return timezone.now() + timedelta(seconds=settings.SCAN_SECONDS)


def older_than(moment: datetime, seconds: float) -> bool:
    return (timezone.now() - moment).total_seconds() >= seconds
