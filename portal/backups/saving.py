"""Make a backup, while the portal runs or not.

The database is copied first. A file that it names was written before its row, and only grows or goes away. So each
is then either there with at least its committed bytes, or noted as lacking.
"""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection
from django.utils import timezone

from jobs import disk, storage
from jobs.datasets.receiving import RESERVE_BYTES
from portal.backups import archive, databases, inventory, keys
from portal.backups.inventory import Item
from portal.management import database

_USED_UPLOADS = (
    "SELECT blob_id FROM jobs_input UNION SELECT blob_id FROM jobs_originfile UNION SELECT project_id FROM jobs_job"
)


@dataclass(frozen=True)
class Saved:
    """`damaged` are the files that the portal still names, and did not have whole."""

    path: Path
    has_key: bool
    damaged: list[str]


def save(path: Path, with_key: bool = True) -> Saved:
    if path.is_dir():
        path /= f"gpuportal-{timezone.now():%Y%m%d-%H%M%S}.tar"
    if os.path.lexists(path):
        raise _in_the_way(path)
    if "jobs_job" not in databases.tables() or database.restore_mark().exists():
        raise CommandError(f"There is no portal to back up in {settings.HOME}. Check GPUPORTAL_HOME and the database.")
    has_key = with_key and keys.is_in_home()
    with (
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=".gpuportal-", suffix=".part") as draft,
        tempfile.TemporaryDirectory(dir=settings.FILE_UPLOAD_TEMP_DIR, prefix="backup-") as scratch,
        Path(scratch, "sums").open("w+b") as sums,
    ):
        copy = Path(scratch, "database")
        header, items = _snapshot(copy)
        keep_room = functools.partial(_keep_room, path.parent, RESERVE_BYTES + copy.stat().st_size)
        keep_room(0)
        writer = archive.Writer(draft, sums, header)
        if has_key:
            writer.add_bytes(archive.KEY, settings.SECRET_KEY.encode())
        ending = archive.Ending()
        lacking = [item for item in items if not _add(writer, item, ending, keep_room)]
        with copy.open("rb") as content:
            writer.add(archive.DATABASE, content, copy.stat().st_size)
        damaged = _explain(lacking, ending)
        writer.finish(ending)
        draft.flush()
        os.fsync(draft.fileno())
        _publish(Path(draft.name), path)
    return Saved(path, has_key, damaged)


def _snapshot(copy: Path) -> tuple[archive.Header, list[Item]]:
    tables = databases.tables()
    with databases.snapshot(copy) as query:
        header = archive.Header(
            version=version("gpuportal"),
            created=f"{timezone.now():%Y-%m-%d %H:%M:%S} UTC",
            database=connection.vendor,
            migrations=query("SELECT app, name FROM django_migrations ORDER BY id"),
            key_digest=keys.digest(),
        )
        return header, inventory.items(query, tables)


def _add(writer: archive.Writer, item: Item, ending: archive.Ending, keep_room: Callable[[int], None]) -> bool:
    """Returns whether it was whole."""
    try:
        content = item.open()
    except storage.Unavailable:
        raise
    except OSError:
        return False
    with content:
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        keep_room(size)
        measured = writer.add(item.name, content, size if item.size is None else min(size, item.size))
    if not measured.is_whole or item.sha256 not in ("", measured.digest.hexdigest()):
        ending.void.append(item.name)
        return False
    return size >= (item.size or 0)


def _keep_room(folder: Path, reserve: int, size: int) -> None:
    """The running portal may have its data on the same disk."""
    if shutil.disk_usage(folder).free - reserve < size:
        raise CommandError(f"{folder} has too little room for this backup, so none was made. Free some there.")


def _explain(lacking: list[Item], ending: archive.Ending) -> list[str]:
    """Note what is lacking. Returns those that were not merely pruned or deleted in the meantime."""
    if not lacking:
        return []
    ending.lacking = [item.name for item in lacking]
    jobs = {pk for (pk,) in databases.live("SELECT id FROM jobs_job")}
    ending.deleted_jobs = sorted({item.job for item in lacking if item.job} - jobs)
    named = {(item.name, item.sha256) for item in inventory.items(databases.live, databases.tables())}
    # An upload's row comes before its file, and no job uses it until both are there.
    used = {sha256 for (sha256,) in databases.live(_USED_UPLOADS)}
    lost = (item.name for item in lacking if (item.name, item.sha256) in named)
    return [name for name in lost if not name.startswith("inputs/") or name.rpartition("/")[2] in used]


def _publish(draft: Path, path: Path) -> None:
    """Unlike a rename, a link fails if the name was taken meanwhile. Some file systems have no links."""
    try:
        path.hardlink_to(draft)
    except OSError:
        if os.path.lexists(path):
            raise _in_the_way(path) from None
        draft.rename(path)
        draft.touch()  # for its owner to remove
    disk.flush(path.parent)


def _in_the_way(path: Path) -> CommandError:
    return CommandError(f"{path} exists, and is not replaced. Give another name, or a folder.")
