"""Copy the whole database as it is at one moment, and put such a copy in its place, with the engine's own tools."""

import contextlib
import os
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import connection, transaction

Query = Callable[[str], list[Any]]
TITLES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


def live(sql: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


def tables() -> list[str]:
    return connection.introspection.table_names()


@contextlib.contextmanager
def snapshot(copy: Path) -> Iterator[Query]:
    """Write the copy, and answer queries as it would. Neither engine keeps a writer waiting meanwhile."""
    if connection.vendor == "sqlite":
        connection.ensure_connection()
        with contextlib.closing(sqlite3.connect(copy)) as target:
            connection.connection.backup(target)
            target.execute("PRAGMA journal_mode=DELETE")  # so that all of it is in the one file
            yield lambda sql: target.execute(sql).fetchall()
    else:
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            [(name,)] = live("SELECT pg_export_snapshot()")
            _run("pg_dump", "--format=custom", f"--snapshot={name}", f"--file={copy}")
            yield live


def load(copy: Path) -> None:
    """In place of all that the database holds."""
    if connection.vendor == "sqlite":
        connection.ensure_connection()
        with contextlib.closing(sqlite3.connect(copy)) as source:
            source.backup(connection.connection)
    else:
        if names := ", ".join(map(connection.ops.quote_name, tables())):
            with connection.cursor() as cursor:
                cursor.execute(f"DROP TABLE {names} CASCADE")  # an older copy would leave the newer ones
        _run("pg_restore", "--single-transaction", "--clean", "--if-exists", "--no-owner", "--no-privileges", str(copy))
    connection.close()


def other_clients() -> int:
    """SQLite cannot tell."""
    if connection.vendor == "sqlite":
        return 0
    # Another role's session shows no type.
    others = "datname = current_database() AND pid <> pg_backend_pid() AND usename IS NOT NULL"
    clients = "COALESCE(backend_type, 'client backend') = 'client backend'"
    return int(live(f"SELECT COUNT(*) FROM pg_stat_activity WHERE {others} AND {clients}")[0][0])


def _run(program: str, *options: str) -> None:
    # The password goes in the environment, and the database's name comes last.
    words, variables = connection.client.settings_to_cmd_args_env(connection.settings_dict, ["--dbname"])
    try:
        ran = subprocess.run(
            [program, "--no-password", *words[1:], *options],
            env={**os.environ, **(variables or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise CommandError(
            f"{program} is not on the PATH. Install PostgreSQL's client programs, no older than the server."
        ) from None
    if ran.returncode:
        raise CommandError(f"{program} failed: {ran.stderr.strip()[-2000:]}")
