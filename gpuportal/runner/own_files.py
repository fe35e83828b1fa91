"""The checkpoint of a script that saves itself: all that it changed in its working folder."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import stat
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Dict, Iterator

from . import checkpoints, names, workdir
from .folder import link_or_copy, remove_tree
from .workspace import FOLDER, Workspace

TREE, PLAIN, PACKED = "tree.json", "files", "files.tar"
FILE, LINK, MODE, REMOVED = "file", "link", "mode", "removed"
MOST_PLAIN_FILES = 1000
LARGEST_COMPARED_BYTES = 16 << 20  # a larger file counts as changed if it was written at all

Change = Dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """Tells whether a round has changed anything."""

    digest: str = hashlib.sha256(b"[]").hexdigest()
    idle_rounds: int = 0

    @classmethod
    def read(cls, checkpoint: Path) -> Progress:
        tree = json.loads((checkpoint / TREE).read_bytes())
        return cls(tree["digest"], tree["idle_rounds"])

    def after(self, workspace: Workspace, found: list[Change]) -> Progress:
        contents = []
        for change in found:
            content = dict(change)
            if change["type"] == FILE and change["size"] <= LARGEST_COMPARED_BYTES:
                with _readable(workspace.folder / names.native(change["path"])) as path:
                    content.update(checkpoints.measure(path), mtime_ns=None)
            contents.append(content)
        digest = hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()
        return Progress(digest, self.idle_rounds + 1 if digest == self.digest else 0)


def changes(workspace: Workspace) -> list[Change]:
    """Removals first, from the inside out, then the rest from the outside in: the order in which to repeat them."""
    now = workdir.entries(workspace.folder)
    found: dict[str, Change | None] = {
        name: {"type": REMOVED} for name in sorted(workspace.baseline.keys() - now.keys(), reverse=True)
    }
    found.update({name: _change(workspace, name, now[name]) for name in sorted(now)})
    return [
        {"path": names.portable(name), **change, "upload": workspace.upload(name)}
        for name, change in found.items()
        if change
    ]


def stage(
    workspace: Workspace, found: list[Change], progress: Progress, target: Path, may_link: Callable[[], bool]
) -> None:
    """`may_link` says that the script will not run before the checkpoint is stored, so that no copy is needed."""
    files = [names.native(change["path"]) for change in found if change["type"] == FILE]
    plain = set(filter(names.is_plain, files)) if len(files) <= MOST_PLAIN_FILES else set()
    try:
        target.mkdir()
        for name in plain:
            copy = target / PLAIN / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            is_readable = os.access(workspace.folder / name, os.R_OK)
            with _readable(workspace.folder / name) as path:
                if is_readable and may_link():
                    link_or_copy(path, copy)
                else:
                    shutil.copyfile(path, copy)
        if len(plain) < len(files):
            _pack(workspace.folder, [name for name in files if name not in plain], target / PACKED)
        tree = {"format": 1, "digest": progress.digest, "idle_rounds": progress.idle_rounds, "changes": found}
        (target / TREE).write_bytes(json.dumps(tree).encode())
    except OSError:
        remove_tree(target)
        raise


def restore(checkpoint: Path, workspace: Workspace, is_foreign: bool = False) -> list[str]:
    """Repeat the changes, and return the uploads that were left as they are. Another job's changes yield to all."""
    kept, made = [], []
    with contextlib.ExitStack() as stack:
        archive = None
        if (checkpoint / PACKED).exists():
            archive = stack.enter_context(tarfile.open(checkpoint / PACKED, encoding="utf-8"))
        members = {member.name: member for member in archive or ()}
        for change in json.loads((checkpoint / TREE).read_bytes())["changes"]:
            name, kind = names.native(change["path"]), change["type"]
            path = names.inside(workspace.folder, name)
            if path is None:
                continue
            replaces_upload = workspace.is_upload(name) and not (kind == FOLDER and _is_folder(path))
            if replaces_upload and (is_foreign or workspace.upload(name) != change["upload"]):
                kept.append(name)
                continue
            if not _make_way(path, kind):
                continue
            if kind == FOLDER:
                path.mkdir(exist_ok=True)
            elif kind == LINK:
                path.symlink_to(names.native(change["target"]))
            elif kind == FILE and archive and change["path"] in members:
                with path.open("wb") as copy:
                    shutil.copyfileobj(archive.extractfile(members[change["path"]]), copy)  # type: ignore[arg-type]
            elif kind == FILE:
                shutil.copyfile(checkpoint / PLAIN / name, path)
            made.append((path, change))
    for path, change in reversed(made):  # last, since a folder may be read-only
        if "mtime_ns" in change and not path.is_symlink():
            os.utime(path, ns=(change["mtime_ns"], change["mtime_ns"]))
        if "mode" in change and not path.is_symlink():
            path.chmod(change["mode"] & 0o777 | (0o700 if is_foreign and path.is_dir() else 0))
    return kept


def _change(workspace: Workspace, name: str, status: os.stat_result) -> Change | None:
    before = workspace.baseline.get(name)
    was_alike = before is not None and stat.S_IFMT(before.st_mode) == stat.S_IFMT(status.st_mode)
    is_untouched = was_alike and before and (before.st_size, before.st_mtime_ns) == (status.st_size, status.st_mtime_ns)
    mode = status.st_mode & 0o777
    has_same_mode = was_alike and before and before.st_mode & 0o777 == mode
    if stat.S_ISDIR(status.st_mode):
        return None if has_same_mode else {"type": FOLDER, "mode": mode}
    if stat.S_ISLNK(status.st_mode):
        return None if is_untouched else {"type": LINK, "target": names.portable(_target(workspace.folder, name))}
    if not stat.S_ISREG(status.st_mode):
        return None
    if is_untouched:
        return None if has_same_mode else {"type": MODE, "mode": mode}
    return {"type": FILE, "mode": mode, "size": status.st_size, "mtime_ns": status.st_mtime_ns}


def _target(folder: Path, name: str) -> str:
    """The next start's working folder has another path, so a link into this one becomes relative."""
    target = os.readlink(folder / name)
    if f"{target}/".startswith(f"{folder}/"):
        return os.path.relpath(target, (folder / name).parent)
    return target


def _make_way(path: Path, kind: str) -> bool:
    """Remove what a change replaces, and return whether there is more to do."""
    is_folder = _is_folder(path)
    if kind == MODE:
        return path.is_file()
    if is_folder and kind != FOLDER:
        if any(path.iterdir()):  # it holds a new upload
            return False
        path.rmdir()
    elif not is_folder:
        remove_tree(path)
    if kind != REMOVED:
        path.parent.mkdir(parents=True, exist_ok=True)
    return kind != REMOVED


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _pack(folder: Path, files: list[str], target: Path) -> None:
    with tarfile.open(target, "w", format=tarfile.PAX_FORMAT, encoding="utf-8", dereference=True) as archive:
        for name in files:
            with _readable(folder / name) as path:
                archive.add(path, names.portable(name), recursive=False)


@contextlib.contextmanager
def _readable(path: Path) -> Iterator[Path]:
    if os.access(path, os.R_OK):
        yield path
        return
    mode = path.stat().st_mode
    path.chmod(mode | stat.S_IRUSR)
    try:
        yield path
    finally:
        path.chmod(mode)
