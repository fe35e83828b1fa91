"""Counts in fixed windows. They are in Redis, for all processes to share, and in this process while Redis is down."""

import functools
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from django.conf import settings
from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import FixedWindowRateLimiter
from redis import RedisError

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

TIMEOUT_SECONDS = 0.25
RETRY_SECONDS = 5


@dataclass(frozen=True)
class Counter:
    key: str
    most: int
    seconds: float

    @property
    def _item(self) -> RateLimitItemPerSecond:
        return RateLimitItemPerSecond(self.most, math.ceil(self.seconds))

    def take(self) -> int:
        """0 if one was left, and otherwise the seconds until there are more. A refusal does not prolong the wait."""

        def take(limiter: FixedWindowRateLimiter) -> int:
            if limiter.hit(self._item, self.key):
                return 0
            left = limiter.get_window_stats(self._item, self.key).reset_time - time.time()
            return min(int(left) + 1, math.ceil(self.seconds))

        return store(settings.REDIS_URL).use(take)

    def give_back(self) -> None:
        store(settings.REDIS_URL).use(lambda limiter: limiter.hit(self._item, self.key, cost=-1))


class Store:
    def __init__(self, url: str) -> None:
        shared = RedisStorage(url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS)
        self._shared = FixedWindowRateLimiter(shared)
        self._own = FixedWindowRateLimiter(MemoryStorage())
        self._lock = threading.Lock()
        self._retry_at: float | None = None

    def use(self, action: Callable[[FixedWindowRateLimiter], Result]) -> Result:
        if self._may_ask_redis():
            try:
                result = action(self._shared)
            except (RedisError, OSError) as error:
                if self._retry_at is None:
                    logger.warning("Redis did not answer, so this process counts requests by itself: %s", error)
                self._retry_at = time.monotonic() + RETRY_SECONDS
            else:
                self._retry_at = None
                return result
        with self._lock:  # two threads could otherwise both start MemoryStorage's timer
            return action(self._own)

    def _may_ask_redis(self) -> bool:
        """While it is down, one request in a while finds out whether it is back. The others do not wait for it."""
        with self._lock:
            if (retry_at := self._retry_at) is None:
                return True
            if time.monotonic() < retry_at:
                return False
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return True


@functools.cache
def store(url: str) -> Store:
    return Store(url)
