"""Bring the database up to date, so that any command can be the first."""

import fcntl
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor


def restore_mark() -> Path:
    """It is there from a restore's first change to its last."""
    return Path(settings.HOME, "restoring")


def migrate(restoring: bool = False) -> None:
    if restore_mark().exists() and not restoring:
        raise CommandError(
            f"A restore into {settings.HOME} is under way, or was cut short. Wait, or run `gpuportal restore` again."
        )
    with (settings.HOME / "migrate.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            executor = MigrationExecutor(connection)
        except OperationalError as error:
            raise CommandError(f"Cannot open the database: {error}") from None
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
