"""What a sweep's jobs will be: each line of its list, with each combination of its grid."""

import itertools
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from jobs.intake import arguments
from jobs.sweeps.grids import Axis
from jobs.sweeps.lists import Listed
from jobs.sweeps.spelling import MOST_JOBS, Words, brief

_TIMES = " \N{MULTIPLICATION SIGN} "


@dataclass(frozen=True)
class Plan:
    """Each job gets `shared`, and then one of `variations`."""

    shared: list[str]
    variations: list[Words]
    at_once: int
    notes: list[str]

    @property
    def count(self) -> int:
        return len(self.variations)

    def arguments(self) -> list[list[str]]:
        return [[*self.shared, *variation] for variation in self.variations]


def make(shared: list[str], listed: Listed, axes: Sequence[Axis], at_once: int) -> Plan:
    _check_count([len(listed.rows) or 1, *(axis.size for axis in axes)])
    factors = [listed.rows or [()], *(list(axis.choices()) for axis in axes)]
    longest = len(shlex.join([*shared, *(word for factor in factors for word in max(factor, key=_length))]))
    if longest > arguments.LONGEST:
        raise ValidationError(
            f"A job's arguments would have {longest:,} characters, and may have {arguments.LONGEST:,}."
        )
    if any("\0" in word for factor in factors for words in factor for word in words):
        raise ValidationError("The sweep has a null character, which cannot be passed on.")
    variations = [tuple(itertools.chain(*chosen)) for chosen in itertools.product(*factors)]
    return Plan(shared, variations, at_once, [*listed.notes, *_notes(shared, variations)])


def _length(words: Words) -> int:
    return len(shlex.join(words))


def _check_count(sizes: list[int]) -> None:
    count = math.prod(sizes)
    if count <= MOST_JOBS:
        return
    factors = [f"{size:,}" for size in sizes if size > 1]
    product = f" ({_TIMES.join(factors)})" if 1 < len(factors) <= 8 else ""
    amount = f"{count:,}" if count <= 10**12 else "over a trillion"
    raise ValidationError(
        f"The grid makes {amount} jobs{product}, and a sweep may have {MOST_JOBS:,}. Try fewer values, or split it."
    )


def _notes(shared: list[str], variations: list[Words]) -> list[str]:
    notes = []
    if repeats := len(variations) - len(set(variations)):
        notes.append(f"{repeats:,} of the jobs would repeat another's arguments, with a seed of its own.")
    if both := sorted(_names(shared) & _names([word for words in variations for word in words])):
        notes.append(f"{brief(both[0])} is in Arguments too. The sweep's comes last, and most scripts take the last.")
    return notes


def _names(words: list[str]) -> set[str]:
    return {word.partition("=")[0] for word in set(words) if word.startswith("--") or "=" in word}
