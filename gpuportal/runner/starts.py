"""The job's numbered starts, as the job folder shows them."""

from __future__ import annotations

import itertools
from functools import partial

from . import room
from .folder import JobFolder


def path(number: int) -> str:
    return f"starts/{number:04d}"


def numbers(folder: JobFolder, first: int = 1) -> list[int]:
    return sorted(number for number in map(int, filter(str.isdecimal, folder.names("starts"))) if number >= first)


def has_result(folder: JobFolder, first: int) -> bool:
    """Whether a start from number `first` on has ended the job."""
    return any(folder.exists(f"{path(number)}/result.json") for number in numbers(folder, first))


def claim(folder: JobFolder, taken: int) -> int:
    """Create the folder of the next start, whose number is above `taken` and every start in the job folder."""
    number = max([taken, *numbers(folder)]) + 1
    return next(free for free in itertools.count(number) if room.insist(partial(folder.make_folder, path(free))))
