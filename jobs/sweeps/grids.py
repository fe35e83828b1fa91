"""Read a grid: for each argument, the values to try. Nothing is expanded here, so a huge one costs nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from jobs.intake import arguments
from jobs.sweeps import spelling
from jobs.sweeps.spelling import Words, brief

_OPTION = re.compile(r"--?[^\W\d][\w.-]*")
_ASSIGNMENT = re.compile(rf"(?=[^=]+=)({spelling.NAME.pattern}(?<==))(.*)", re.DOTALL)
_FLAG = re.compile(rf"\[({_OPTION.pattern})\]")
_RANGE = re.compile(r"\{?(-?\d{1,18})\.\.(-?\d{1,18})\}?")
_PIECE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|.""", re.DOTALL)


@dataclass
class Axis:
    """One argument. Each of `values` is the words for one job, or whole numbers for as many jobs."""

    name: str
    values: list[Words | range] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(len(value) if isinstance(value, range) else 1 for value in self.values)

    def choices(self) -> Iterator[Words]:
        for value in self.values:
            if isinstance(value, range):
                yield from (spelling.words(self.name, str(number)) for number in value)
            else:
                yield value


def read(text: str) -> list[Axis]:
    text = spelling.tidy(text).strip()
    if (body := spelling.uncommented(text)).startswith("{"):
        axes = [_of_json(name, values) for name, values in spelling.from_json(body).items()]
    else:
        axes = [axis for number, line in spelling.lines(text) for axis in _of_line(line, f"Line {number} of the grid")]
    seen = set()
    for axis in axes:
        if axis.name.rstrip("=") in seen:
            raise ValidationError(f"The grid has {brief(axis.name)} twice. Give all its values in one place.")
        seen.add(axis.name.rstrip("="))
    return axes


def _of_json(key: str, values: object) -> Axis:
    name = spelling.option(key)
    if values == []:
        raise ValidationError(f"The grid has no values for {brief(name)}.")
    return Axis(
        name, [spelling.words_of_json(name, each) for each in (values if isinstance(values, list) else [values])]
    )


def _of_line(line: str, where: str) -> Iterator[Axis]:
    spelling.check_typography(line, where)
    named: list[tuple[str, list[str]]] = []
    for word in _cut(re.sub(r"^([^\s='\"]+)\s+=", r"\1=", line), " \t", where):
        assignment = _ASSIGNMENT.fullmatch(word)
        # After an option such as --set, a=1 is one of its values.
        is_value = named and not word.startswith("-") and _OPTION.fullmatch(named[-1][0])
        if _OPTION.fullmatch(word) or _FLAG.fullmatch(word):
            named.append((word, []))
        elif assignment and not is_value:
            named.append((assignment[1], [assignment[2]] if assignment[2] else []))
        elif named and not _FLAG.fullmatch(named[-1][0]):
            named[-1][1].append(word)
        else:
            raise ValidationError(
                f"{where} has “{brief(word)}” where an argument's name should be. "
                "Write it as --lr 0.1 0.01, or as lr=0.1,0.01."
            )
    for name, given in named:
        if flag := _FLAG.fullmatch(name):
            yield Axis(flag[1], [(), (flag[1],)])
        elif values := _values(given, where):
            yield Axis(name, [_value(name, value, where) for value in values])
        else:
            advice = "" if name.endswith("=") else f" To try a flag off and on, write [{brief(name)}]."
            raise ValidationError(f"{where} has no values for {brief(name)}.{advice}")


def _values(given: list[str], where: str) -> list[str]:
    """Where spaces alone part the values, as in `64,64 128,128`, a comma is within a value."""
    if len(given) > 1 and not any(word.endswith(",") or word.startswith(",") for word in given):
        return given
    return [value for word in given for value in _cut(word, ",", where)]


def _value(name: str, text: str, where: str) -> Words | range:
    if not (ends := _RANGE.fullmatch(text)):
        return spelling.words(name, " ".join(arguments.split(text, where)))
    if any(end != str(int(end)) for end in ends.groups()):
        raise ValidationError(f"{where}: {text} would lose its leading zeros. Write out each value.")
    first, last = int(ends[1]), int(ends[2])
    return range(first, last + 1) if first <= last else range(first, last - 1, -1)


def _cut(text: str, separators: str, where: str) -> list[str]:
    """At the separators that are outside quotes and brackets. The parts keep their quotes."""
    parts: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.findall(text):
        if piece == "#" and not parts[-1] and " " in separators:
            break
        depth = max(0, depth + (piece in ("[", "(", "{")) - (piece in ("]", ")", "}")))
        if piece in separators and not depth:
            parts.append([])
        else:
            parts[-1].append(piece)
    if depth:
        raise ValidationError(f"{where} has a bracket that is never closed. Close it, or put the value in quotes.")
    return ["".join(part) for part in parts if part]
