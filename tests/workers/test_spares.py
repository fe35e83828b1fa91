"""Brief work in one thread after another shares database connections, on PostgreSQL."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from workers import spares


@pytest.fixture(autouse=True)
def idle(db, monkeypatch):
    monkeypatch.setattr(spares, "_idle", kept := queue.LifoQueue(spares.MOST))
    yield kept
    for spare in kept.queue:
        spare.close()


def work(meanwhile=lambda: None):
    """Returns the driver's connection that it used."""
    with spares.connection(), connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchone() == (1,)
        used = connection.connection
        meanwhile()
    assert connection.connection is None
    return used


def in_threads(count=1):
    together = threading.Barrier(count, timeout=30)
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, [together.wait] * count))


def test_threads_never_share_one_at_once_and_only_a_few_are_kept(idle):
    first = in_threads(spares.MOST + 2)
    assert len(set(first)) == spares.MOST + 2
    kept = spares.MOST if connection.vendor == "postgresql" else 0
    assert idle.qsize() == len(set(first) & set(in_threads(spares.MOST + 2))) == kept


def test_one_that_the_server_has_ended_is_replaced():
    (first,) = in_threads()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(%s, 30000)", [first.info.backend_pid])
    assert in_threads() != [first]


def test_a_thread_with_a_connection_of_its_own_stays_in_its_transaction(idle):
    own = connection.connection
    with spares.connection():
        assert connection.connection is own
        assert connection.in_atomic_block
    assert idle.empty()
