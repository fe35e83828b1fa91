"""A working folder that begins as a git commit. It travels as a tar, since HTCondor does not carry links."""

from __future__ import annotations

import hashlib
import os
import tarfile
from pathlib import Path
from typing import Sequence

from . import datasets, names, workdir
from .folder import remove_tree
from .spec import Spec
from .workspace import FOLDER, Workspace

FILE = "repository.tar"
MTIME = 1_000_000_001  # of every file, so that the portal knows the untouched ones that a killed start leaves behind


def workspace(spec: Spec, here: Path, folder: Path) -> Workspace:
    uploads, linked = here / "inputs", datasets.read(spec.datasets, here)
    return _Checkout(here / FILE, uploads, folder, linked) if spec.commit else Workspace(uploads, folder, linked)


class _Checkout(Workspace):
    """The commit's files count as uploads, and real uploads and datasets replace them."""

    def __init__(self, archive: Path, uploads: Path, folder: Path, linked: Sequence[datasets.Dataset]) -> None:
        super().__init__(uploads, folder, linked)
        self._archive = archive
        self._tracked: dict[str, str] = {}  # by name, what `upload` answers

    def copy_uploads(self) -> None:
        super().copy_uploads()
        try:
            with tarfile.open(self._archive, "r:") as archive:
                for member in archive:
                    self._extract(archive, member)
        except (tarfile.TarError, FileNotFoundError) as error:
            raise ValueError(f"{FILE} in the job folder is missing or damaged ({error}).") from None
        self.inputs = workdir.files(self.folder)

    def is_upload(self, name: str) -> bool:
        return name in self._tracked or super().is_upload(name)

    def upload(self, name: str) -> str | None:
        return self._tracked.get(name) or super().upload(name)

    def _extract(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        name = os.path.normpath(member.name)
        path = names.inside(self.folder, name)
        if path is None or super().is_upload(name):
            return
        remove_tree(path)
        if member.isdir():
            path.mkdir()
            self._tracked[name] = FOLDER
        elif member.issym():
            path.symlink_to(member.linkname)
            self._tracked[name] = hashlib.sha256(b"link to " + os.fsencode(member.linkname)).hexdigest()
        elif member.isfile():
            self._tracked[name] = _copy(archive, member, path)


def _copy(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> str:
    content, digest = archive.extractfile(member), hashlib.sha256()
    assert content
    with path.open("wb") as copy:
        for chunk in iter(lambda: content.read(1 << 20), b""):
            digest.update(chunk)
            copy.write(chunk)
    path.chmod(0o755 if member.mode & 0o100 else 0o644)
    os.utime(path, (MTIME, MTIME))
    return digest.hexdigest()
