"""Survey what a Python on the node is about to run, as its command line tells."""

from __future__ import annotations

import itertools
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, Iterator

from . import syntax
from .epoch_loops import EpochLoops
from .program import Program
from .verdict import framework

MOST_ENTRIES = 20_000  # the folder may hold a data set of a million files
FOREIGN = ("site-packages", "conda-meta", "pyvenv.cfg")
LAUNCHERS = (
    "torchrun",
    "accelerate",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
)
INLINE = "<string>"


def survey(arguments: list[str], working_folder: str) -> dict[str, Any]:
    """The epoch loops, the script, and whether the training is rather in Pythons that this starts."""
    option, target = _target(arguments)
    if Path(target[:255]).name in LAUNCHERS:
        return {"sites": [], "script": "", "launches": True}
    root = Path(working_folder).resolve()
    files = [path for path in itertools.islice(_entries(root), MOST_ENTRIES) if path.endswith(".py")]

    def read(name: str) -> bytes:
        return os.fsencode(target) if name == INLINE else (root / name).read_bytes()

    if option == "-m":
        endings = tuple(f"/{target.replace('.', '/')}{ending}" for ending in (".py", "/__main__.py"))
        entries = [name for name in files if f"/{name}".endswith(endings)]
    else:
        entries = [INLINE if option == "-c" else os.path.relpath(Path(target).resolve(), root)] if target else []
    program = Program(entries, files, read)
    method = framework(program)
    found = EpochLoops(program).find(by_name=not method).values()
    sites = [{**asdict(site), "path": str((root / site.file).resolve())} for site in found]
    starts_others = program.uses_package("subprocess") or "os.system" in map(syntax.dotted, program.all_calls())
    others = [name for name in files if name not in program.trees]
    launches = starts_others and bool(others) and not sites and not method
    return {"sites": sites, "script": "" if option else target, "launches": launches}


def _target(arguments: list[str]) -> tuple[str, str]:
    """`-m` or `-c` with its value, or no option and the script."""
    words = iter(arguments)
    for word in words:
        if word == "--":
            return "", next(words, "")
        if not word.startswith("-"):
            return "", word
        for index, letter in enumerate("" if word.startswith("--") else word):
            if letter in "cmWX":
                value = word[index + 1 :] or next(words, "")
                if letter in "cm":
                    return f"-{letter}", value
                break
    return "", ""


def _entries(root: Path) -> Iterator[str]:
    """The upper levels first, and no environment that the script has unpacked."""
    folders = [""]
    for folder in folders:
        if folder and any((root / folder / mark).exists() for mark in FOREIGN):
            continue
        try:
            with os.scandir(root / folder) as listing:
                for entry in itertools.islice(listing, MOST_ENTRIES // 10):
                    yield folder + entry.name
                    if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                        folders.append(f"{folder}{entry.name}/")
        except OSError:
            continue
