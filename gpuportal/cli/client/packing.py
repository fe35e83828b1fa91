"""A project's folder as an archive. The same files give the same bytes, as an idempotency key needs."""

import fnmatch
import gzip
import os
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from gpuportal.cli.client import bars, screen
from gpuportal.cli.client.exits import Exit, Failure

_CLUTTER = (".git", "__pycache__", ".ipynb_checkpoints", ".DS_Store", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def pack(folder: Path, into: IO[bytes], leave_out: Sequence[str], limits: Mapping[str, int]) -> None:
    """Links stay links, so nothing from outside the folder is sent."""
    patterns = [*_CLUTTER, *(pattern.removeprefix("./").rstrip("/") for pattern in leave_out)]
    sizes = {path: path.lstat().st_size for path in _walk(folder, folder, patterns)}
    _check(folder, sizes, limits)
    top = folder.resolve().name
    with (
        gzip.GzipFile("", "wb", 1, into, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
        bars.Transfer("Packing", sum(sizes.values())) as bar,
    ):
        for path, size in sizes.items():
            member = tarfile.TarInfo(Path(top, path.relative_to(folder)).as_posix())
            if path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
                archive.addfile(member)
            else:
                member.size = size
                with path.open("rb") as content:
                    archive.addfile(member, content)
            bar.advance(size)


def _walk(root: Path, folder: Path, patterns: Sequence[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        inside = path.relative_to(root).as_posix()
        if any(fnmatch.fnmatchcase(name, pattern) for name in (path.name, inside) for pattern in patterns):
            continue
        if any(os.path.lexists(path / mark) for mark in _ENVIRONMENT_MARKS):
            screen.tell(f"Left out {screen.plain(inside)}: a Python environment is of no use on another machine.")
        elif path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _walk(root, path, patterns)
        else:
            screen.tell(f"Left out {screen.plain(inside)}: it is not a file.")


def _check(folder: Path, sizes: Mapping[Path, int], limits: Mapping[str, int]) -> None:
    """Before any work is spent on it."""
    weights: Counter[str] = Counter()
    too_many = len(sizes) > limits["project_files"]
    for path, size in sizes.items():
        weights[path.relative_to(folder).parts[0]] += 1 if too_many else size
    amount = "{:,} files".format if too_many else screen.size
    if weights.total() > (most := limits["project_files" if too_many else "upload_bytes"]):
        largest = ", ".join(f"{name} ({amount(weight)})" for name, weight in weights.most_common(3))
        raise Failure(
            Exit.REFUSED,
            f"{folder} has {amount(weights.total())}, and a project may have {amount(most)}. Most is in {largest}. "
            "Use --leave-out PATTERN, and add data under Datasets.",
        )
