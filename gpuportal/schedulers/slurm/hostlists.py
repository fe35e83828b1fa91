"""Read Slurm's lists of nodes, such as `gpu1,gpu[03-05,9]`."""

import itertools
import re
from collections.abc import Iterator

MOST = 100_000


def expand(text: str) -> set[str]:
    """The first MOST names."""
    names = (name for item in re.findall(r"(?:[^,\[]|\[[^\]\[]*\])+", text) for name in _names(item.strip()))
    return set(itertools.islice(names, MOST))


def _names(item: str) -> Iterator[str]:
    pieces = re.split(r"\[([^\]]*)\]", item, maxsplit=8)
    if not all(any(_numbers(piece)) for piece in pieces[1::2]):  # no name would count towards MOST
        return iter(())
    choices = [
        list(itertools.islice(_numbers(piece), MOST)) if index % 2 else [piece] for index, piece in enumerate(pieces)
    ]
    return map("".join, itertools.product(*choices))


def _numbers(ranges: str) -> Iterator[str]:
    for first, last in re.findall(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", ranges):
        yield from (str(number).zfill(len(first)) for number in range(int(first), int(last or first) + 1))
