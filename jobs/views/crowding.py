"""How long pages should wait between polls, so that all are still answered soon when this process cannot keep up."""

import contextlib
import random
import threading
import time
from collections.abc import Iterator

CROWD = 4  # so many polls at once add a second to a page's wait
LONGEST_SECONDS = 5
# A crowd is remembered, or the pages would all be back at full pace by the time of the next.
_RISE = 0.005  # seconds, for each poll that a crowd has beyond CROWD - 1
_FALL = 0.05  # seconds in a second


class Crowding:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._under_way = 0
        self._extra, self._as_of = 0.0, 0.0

    @contextlib.contextmanager
    def poll(self) -> Iterator[int]:
        """Yields the seconds until its page should poll again."""
        with self._lock:
            self._under_way += 1
            crowd, now = self._under_way, time.monotonic()
            extra = max(0, self._extra - _FALL * (now - self._as_of)) + _RISE * max(0, crowd - CROWD + 1)
            self._extra, self._as_of = min(extra, LONGEST_SECONDS - 1), now
        # Retry-After has whole seconds. Rounding by chance keeps the mean, and parts pages that came together.
        seconds = 1 + max(crowd // CROWD, int(extra + random.random()))
        try:
            yield min(seconds, LONGEST_SECONDS)
        finally:
            with self._lock:
                self._under_way -= 1
