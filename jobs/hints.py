"""What pages and workers tell each other through Redis. A lost hint costs a little time and nothing else."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from datetime import datetime

from celery import current_app
from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from kombu.exceptions import OperationalError
from redis import RedisError

from jobs.models import Job

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except (OperationalError, RedisError, OSError) as error:
        logger.info("Redis did not answer: %s", error)


def send(task: str, *ids: int) -> None:
    """Start a task once the current transaction, if any, has committed."""

    def publish() -> None:
        with _optional():
            current_app.send_task(task, args=ids, ignore_result=True)

    transaction.on_commit(publish)


def wake(account_id: int) -> None:
    send("workers.wake", account_id)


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


def beat() -> None:
    with _optional():
        cache.set("worker", True, settings.LEASE_SECONDS)


def worker_is_alive() -> bool:
    with _optional():
        return bool(cache.get("worker"))
    return False
