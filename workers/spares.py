"""Database connections for brief work. A new one costs PostgreSQL more than the sync of a small checkpoint does."""

import contextlib
import queue
from collections.abc import Iterator

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

MOST = 4
_idle: queue.LifoQueue[BaseDatabaseWrapper] = queue.LifoQueue(MOST)


@contextlib.contextmanager
def connection() -> Iterator[None]:
    """For a thread that has none open, and leaves it with none. One that has keeps its own."""
    own = connections[DEFAULT_DB_ALIAS]
    if own.connection is not None:
        yield
        return
    try:
        spare = _idle.get_nowait()
    except queue.Empty:
        spare = connections.create_connection(DEFAULT_DB_ALIAS)
        spare.inc_thread_sharing()
    connections[DEFAULT_DB_ALIAS] = spare
    try:
        spare.close_if_unusable_or_obsolete()  # which also has it checked before its first query
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = own
        _put_back(spare)


def _put_back(spare: BaseDatabaseWrapper) -> None:
    # An idle connection to SQLite would keep its file open, and a new one is cheap.
    if spare.vendor == "postgresql" and spare.connection is not None and not spare.in_atomic_block:
        with contextlib.suppress(queue.Full):
            return _idle.put_nowait(spare)
    return spare.close()
