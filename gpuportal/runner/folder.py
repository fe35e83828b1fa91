"""The job folder as the runner writes to it. Names are relative to it, with `/`; every failure is an OSError."""

from __future__ import annotations

import contextlib
import os
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from .names import parents


class JobFolder(ABC):
    durable = True  # False where what is stored outlasts the node only once the runner has exited 85

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """List a folder."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def make_folder(self, name: str) -> bool:
        """Create a folder, and return False if it was there already."""

    @abstractmethod
    def write_at(self, name: str, offset: int, data: bytes) -> None:
        """Write at an offset, so that trying again after a doubtful failure doubles nothing."""

    @abstractmethod
    def put(self, source: Path, name: str) -> None:
        """Store a local file durably. The source must not change afterwards: the two may share their content."""

    @abstractmethod
    def rename(self, old: str, new: str) -> None: ...

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def read(self, name: str) -> bytes:
        """Read a small file."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file or a whole tree, if it is there."""

    def put_all(self, source: Path, paths: list[str], folder: str) -> None:
        """Store files from below a local folder in one that exists."""
        for parent in sorted({parent for path in paths for parent in parents(path)}):
            self.make_folder(f"{folder}/{parent}")
        for path in paths:
            self.put(source / path, f"{folder}/{path}")

    def publish(self, name: str, content: bytes) -> None:
        """Create or replace a small file, so that a reader sees all of it or none."""
        draft = f"{name}.{len(content)}.part"  # so a draft that was left behind is never the longer one
        try:
            self.write_at(draft, 0, content)
            self.rename(draft, name)
        except OSError:
            with contextlib.suppress(OSError):
                self.remove(draft)
            raise

    def checkpoint_roots(self, here: Path) -> list[Path]:
        """The folders on this node that hold checkpoints to resume from."""
        return [here / "checkpoints"]

    def hurry(self) -> None:  # noqa: B027 (only a folder that retries has anything to do)
        """Stop waiting out faults: the scheduler wants the node back."""


class LocalFolder(JobFolder):
    """A job folder on a file system that this node has mounted."""

    def __init__(self, root: Path) -> None:
        self._root = root
        for name in ("starts", "checkpoints", "incoming"):
            (root / name).mkdir(parents=True, exist_ok=True)

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._root / folder).iterdir()]

    def exists(self, name: str) -> bool:
        return (self._root / name).exists()

    def make_folder(self, name: str) -> bool:
        try:
            (self._root / name).mkdir()
        except FileExistsError:
            return False
        return True

    def write_at(self, name: str, offset: int, data: bytes) -> None:
        # Closing after each write is what makes NFS show it to the login node.
        with os.fdopen(os.open(self._root / name, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as target:
            target.seek(offset)
            target.write(data)

    def put(self, source: Path, name: str) -> None:
        target = self._root / name
        remove_tree(target)
        link_or_copy(source, target)
        with target.open("rb") as stored:
            os.fsync(stored.fileno())

    def rename(self, old: str, new: str) -> None:
        (self._root / old).rename(self._root / new)

    def size(self, name: str) -> int:
        return (self._root / name).stat().st_size

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def remove(self, name: str) -> None:
        remove_tree(self._root / name)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def remove_tree(path: Path) -> None:
    """Follows no link, opens folders that a script has locked, and bears with another process doing the same."""
    with contextlib.suppress(FileNotFoundError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            path.chmod(0o700)
        for child in list(path.iterdir()):
            remove_tree(child)
        path.rmdir()
