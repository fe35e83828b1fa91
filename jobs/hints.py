"""What pages and workers tell each other through Redis. A lost hint costs a little time and nothing else."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from celery import current_app
from django.conf import settings
from django.core.cache import cache
from django.db import connection, transaction
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from jobs.models import Job

logger = logging.getLogger(__name__)
_WAKES, _WORKERS, _BEAT = "gpuportal:wakes", "gpuportal:workers", "gpuportal:beat"


@functools.cache
def _redis(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3, health_check_interval=30)


@contextlib.contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except (OperationalError, RedisError, OSError) as error:
        logger.info("Redis did not answer: %s", error)


def _once_committed(call: Callable[[], object]) -> None:
    optional = _optional()(call)
    if connection.in_atomic_block:
        transaction.on_commit(optional)
    else:
        optional()  # Django would first connect to the database, which beat does without


def send(task: str, *ids: int) -> None:
    """Start a task once the current transaction, if any, has committed."""
    _once_committed(lambda: current_app.send_task(task, args=ids, ignore_result=True))


def wake(account_id: int) -> None:
    """Every worker hears it. A task would go to one, which need not be the one that has the account."""
    _once_committed(lambda: _redis(settings.REDIS_URL).publish(_WAKES, account_id))


def hear_wakes(hear: Callable[[int], None], until: threading.Event) -> None:
    while not until.is_set():
        with _optional(), _redis(settings.REDIS_URL).pubsub(ignore_subscribe_messages=True) as subscription:
            subscription.subscribe(_WAKES)
            while not until.is_set():
                if (message := subscription.get_message(timeout=1)) and message["data"].isdigit():
                    hear(int(message["data"]))
        until.wait(1)


def watch(*jobs: Job) -> None:
    """Have these jobs' files followed closely for a while."""
    if marks := {f"watched:{job.account_id}": True for job in jobs if not job.is_finished}:
        with _optional():
            cache.set_many(marks, settings.WATCH_SECONDS)


def watch_account(account_id: int) -> None:
    with _optional():
        cache.set(f"watched:{account_id}", True, settings.WATCH_SECONDS)


def is_watched(account_id: int) -> bool:
    with _optional():
        return bool(cache.get(f"watched:{account_id}"))
    return False


def browse(account_id: int, job_id: int) -> None:
    """Have the list of this job's files kept fresh for a while."""
    with _optional():
        now = time.time()
        wanted = {pk: until for pk, until in cache.get(f"browsed:{account_id}", {}).items() if until > now}
        # Of two writers at once one is lost, until its page polls again.
        cache.set(f"browsed:{account_id}", {**wanted, job_id: now + settings.WATCH_SECONDS}, settings.WATCH_SECONDS)


def browsed(account_id: int) -> list[int]:
    with _optional():
        return [pk for pk, until in cache.get(f"browsed:{account_id}", {}).items() if until > time.time()]
    return []


def note_count(cluster_id: int, time: datetime) -> None:
    """When the cluster's GPUs were last counted. The database hears of it mainly when a count changes."""
    with _optional():
        cache.set(f"counted:{cluster_id}", time, None)


def counted(cluster_ids: Iterable[int]) -> dict[int, datetime]:
    keys = {f"counted:{pk}": pk for pk in cluster_ids}
    with _optional():
        return {keys[key]: time for key, time in cache.get_many(keys).items()}
    return {}


def _silence_seconds() -> float:
    """After this long a process counts as dead. That is before its leases end, so no share is kept for it."""
    return float(max(settings.LEASE_SECONDS / 3, 3 * settings.SCAN_SECONDS))


def check_in(worker: str) -> list[str]:
    """The live workers' names in order, with this one's. Empty if Redis is down."""
    with _optional(), _redis(settings.REDIS_URL).pipeline() as calls:
        calls.zadd(_WORKERS, {worker: time.time()})
        calls.zremrangebyscore(_WORKERS, 0, time.time() - _silence_seconds())
        calls.zrange(_WORKERS, 0, -1)
        return sorted(name.decode() for name in calls.execute()[-1])
    return []


def check_out(worker: str) -> None:
    with _optional():
        _redis(settings.REDIS_URL).zrem(_WORKERS, worker)


def worker_is_alive() -> bool:
    with _optional():
        return bool(_redis(settings.REDIS_URL).zcount(_WORKERS, time.time() - settings.LEASE_SECONDS, "+inf"))
    return False


def note_beat() -> bool:
    """Returns whether Redis answered."""
    with _optional():
        return bool(_redis(settings.REDIS_URL).set(_BEAT, 1, px=int(1000 * _silence_seconds())))
    return False


def beat_is_alive() -> bool:
    with _optional():
        return bool(_redis(settings.REDIS_URL).exists(_BEAT))
    return False
