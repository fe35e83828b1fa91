"""Fill an empty portal from a backup. A restore that fails is undone, and one that is killed leaves a mark."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from gpuportal.practice.folders import try_lock
from jobs import disk, hints, storage
from portal import home
from portal.backups import archive, databases, keys, mending
from portal.management import database

LEAVING_SECONDS = 2  # for a health check's connection, or that of a process which has just been stopped
_OWN_TABLES = ("auth_", "clusters_", "django_", "jobs_", "portal_")


def restore(path: Path, other_key: bool = False) -> tuple[archive.Header, archive.Ending]:
    with _stopped():
        was_cut_short = database.restore_mark().exists()
        if not (was_cut_short and database.restore_mark().read_text() == _target()):
            _check_empty()
        header, ending, key = archive.check(path)
        _check_fits(header)
        takes_key = bool(key) and keys.is_in_home()
        if not (takes_key or other_key or header.key_digest == keys.digest()):
            how = "Unset GPUPORTAL_SECRET_KEY, to take the backup's" if key else "Set GPUPORTAL_SECRET_KEY to that key"
            raise CommandError(
                f"This backup was made under another secret key, which its SSH keys, secrets and webhooks need. {how}. "
                "With --other-key, users must set those again."
            )
        with tempfile.TemporaryDirectory(dir=settings.FILE_UPLOAD_TEMP_DIR, prefix="restore-") as scratch:
            unpacking = _Unpacking(Path(scratch), set(ending.void))
            with _undone_on_failure(Path(scratch, "before"), unpacking, was_cut_short):
                archive.read(path, unpacking.take)
                unpacking.flush()
                databases.load(unpacking.database)
                database.migrate(restoring=True)
                mending.mend(ending, header.created)
                if takes_key:
                    disk.replace(keys.file(), key.encode())
                    keys.file().chmod(0o600)
    return header, ending


def _target() -> str:
    """Only the database that a restore was cut short in is written over."""
    return repr([str(connection.settings_dict[name]) for name in ("HOST", "PORT", "NAME")])


class _Unpacking:
    def __init__(self, scratch: Path, void: set[str]) -> None:
        self.database = scratch / archive.DATABASE
        self._void = void
        self._folders: set[Path] = {settings.HOME}
        self._uploaded: list[str] = []

    def take(self, name: str, content: IO[bytes]) -> None:
        folder, _, rest = name.partition("/")
        if name == archive.DATABASE:
            _write(self.database, content)
        elif name in self._void or not rest:
            return
        elif folder != "artifacts":
            target = Path(settings.HOME, name)
            for parent in (Path(settings.HOME, folder), target.parent):
                parent.mkdir(mode=0o700, exist_ok=True)
                self._folders.add(parent)
            _write(target, content)
        elif bucket := storage.bucket():
            if not bucket.has(rest):  # what the lost portal left there is not this restore's to remove
                self._uploaded.append(rest)
            storage.upload(rest, content)
        else:
            storage.write(rest, content)

    def flush(self) -> None:
        for folder in self._folders:
            disk.flush(folder)

    def undo(self) -> None:
        _clear_folders()
        for name in self._uploaded:
            storage.remove(name)


@contextlib.contextmanager
def _undone_on_failure(before: Path, unpacking: _Unpacking, was_cut_short: bool) -> Iterator[None]:
    with databases.snapshot(before):
        pass
    mark = database.restore_mark()
    disk.replace(mark, _target().encode())
    disk.flush(mark.parent)
    try:
        _clear_folders()
        yield
    except BaseException:
        unpacking.undo()
        connection.close()
        databases.load(before)
        if not was_cut_short:
            mark.unlink()
        raise
    mark.unlink()
    disk.flush(mark.parent)


@contextlib.contextmanager
def _stopped() -> Iterator[None]:
    with Path(settings.HOME, home.LOCK_FILE).open("ab") as lock:
        if not try_lock(lock) or hints.worker_is_alive() or _has_other_clients():
            raise CommandError(
                "A portal, a worker or another restore is using this home or its database. Stop it, and try again. "
                f"A worker counts for {settings.LEASE_SECONDS:g} s after it has stopped."
            )
        yield


def _has_other_clients() -> bool:
    deadline = time.monotonic() + LEAVING_SECONDS
    while (count := databases.other_clients()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(count)


def _check_empty() -> None:
    tables = databases.tables()
    if foreign := [name for name in tables if not name.startswith(_OWN_TABLES)]:
        has = f"its database has the table {foreign[0]}"
    elif "portal_user" in tables and databases.live("SELECT 1 FROM portal_user LIMIT 1"):
        has = "its database has users"
    elif entries := _entries():
        has = f"it has {entries[0]}"
    else:
        return
    raise CommandError(
        f"Only an empty portal can be restored into, and {has}. "
        "Set GPUPORTAL_HOME to a new folder, and on PostgreSQL use a new database."
    )


def _check_fits(header: archive.Header) -> None:
    if header.database != connection.vendor:
        made, here = (databases.TITLES.get(name, name) for name in (header.database, connection.vendor))
        raise CommandError(
            f"This is a backup of {made}, and the portal is set to use {here}. Change GPUPORTAL_DATABASE_URL."
        )
    if unknown := sorted({*header.migrations} - MigrationLoader(None).disk_migrations.keys()):
        raise CommandError(
            f"A newer gpuportal made this backup: it has the migration {'.'.join(unknown[0])}. Upgrade this one first."
        )


def _entries() -> list[Path]:
    """Any of the folders may be a volume of its own."""
    found = (entry for name in archive.FOLDERS for entry in Path(settings.HOME, name).glob("*"))
    return [entry for entry in found if entry.name != "lost+found"]


def _clear_folders() -> None:
    for entry in _entries():
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _write(target: Path, content: IO[bytes]) -> None:
    target.touch(0o600, exist_ok=False)
    with target.open("wb") as file:
        shutil.copyfileobj(content, file, archive.PIECE_BYTES)
    disk.flush(target)
