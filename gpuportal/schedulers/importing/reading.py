"""What a submit file says, with the lines that each value comes from."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)
Value = bool | int | str

_MOST_NOTES = 30
# Text that is copied from a web page brings these along.
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})


@dataclass(frozen=True, eq=False)
class Part:
    """One thing that the file says. A line counts as used only if all the parts on it are."""

    lines: range


@dataclass(frozen=True)
class Found(Generic[T]):
    value: T
    parts: frozenset[Part]


@dataclass(frozen=True)
class Flag:
    """A line of an HTCondor file that may name a pool or a job length."""

    name: str
    has_plus: bool
    value: Value
    is_quoted: bool
    parts: frozenset[Part]


class Reading:
    """`fields` has the job form's names. Flags, partitions and the environment mean something only on a cluster."""

    scheduler: str

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.plain = [line.translate(_INVISIBLE) for line in lines]
        self.fields: dict[str, Found[Value]] = {}
        self.flags: dict[str, Flag] = {}
        self.partitions: Found[list[str]] | None = None
        self.environment: Found[str] | None = None
        self.script = ""
        self.inputs: list[str] = []
        self.named: list[str] = []  # files in the arguments, which the script may read or write
        self.notes: list[str] = []
        self._parts: list[Part] = []
        self._implied: set[Part] = set()

    def part(self, lines: range) -> Part:
        self._parts.append(Part(lines))
        return self._parts[-1]

    def leave(self, lines: range) -> None:
        """Have these lines listed as unused, whatever else is taken from them."""
        self.part(lines)

    def imply(self, parts: Iterable[Part]) -> None:
        """They fill no field, but say what holds for every job of the portal."""
        self._implied.update(parts)

    def fill(self, field: str, value: Value, parts: Iterable[Part]) -> None:
        self.fields[field] = Found(value, frozenset(parts))

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(text)

    def unused(self, used: Collection[Part]) -> list[str]:
        spans = {part.lines for part in self._parts if part not in used and part not in self._implied}
        numbers = sorted({number for span in spans for number in span if number < len(self.lines)})
        return [self.lines[number] for number in numbers if self.plain[number].strip()]


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit)
