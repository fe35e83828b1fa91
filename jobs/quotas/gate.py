"""One lock for all that takes up a part of a limit."""

import contextlib
from collections.abc import Iterator

from django.db import connection, transaction

_KEY = int.from_bytes(b"gpuquota")


@contextlib.contextmanager
def held() -> Iterator[None]:
    """A transaction in which nobody else can take what is free. Enter it before locking a job, never after."""
    with transaction.atomic():
        if connection.vendor == "postgresql":  # on SQLite every transaction begins by excluding all others
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_KEY])
        yield
