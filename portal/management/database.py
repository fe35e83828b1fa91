"""Bring the database up to date, so that any command can be the first."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

_KEY = int.from_bytes(b"gpumigra")


def restore_mark() -> Path:
    """It is there from a restore's first change to its last."""
    return Path(settings.HOME, "restoring")


def migrate(restoring: bool = False) -> None:
    """Of several processes that start together, one migrates and the others wait for it."""
    if restore_mark().exists() and not restoring:
        raise CommandError(
            f"A restore into {settings.HOME} is under way, or was cut short. Wait, or run `gpuportal restore` again, "
            f"which discards what is there. If you have put good data there since, delete {restore_mark()}."
        )
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(_alone())
            executor = MigrationExecutor(connection)
        except OperationalError as error:
            raise CommandError(f"Cannot open the database: {error}") from None
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """Either lock ends with its process. PostgreSQL's also holds between processes that share no folder."""
    if connection.vendor != "postgresql":
        with (settings.HOME / "migrate.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_KEY])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_KEY])
