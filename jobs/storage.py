"""The finished artifacts' files. Every failure is an OSError."""

from pathlib import Path

from django.core.files import File
from django.core.files.storage import default_storage


def keep(name: str, path: Path) -> str:
    """Store the file, which never changes again, in place of whatever has that name. Returns the name."""
    remove(name)
    with path.open("rb") as content:
        return default_storage.save(name, File(content))


def remove(name: str) -> None:
    default_storage.delete(name)
