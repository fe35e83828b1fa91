"""Read a list, which gives each job's arguments: as lines, as JSON, or as a table."""

import re
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from jobs import units
from jobs.intake import arguments, scripts
from jobs.intake.uploads import TOO_LARGE, Upload
from jobs.sweeps import spelling, tables
from jobs.sweeps.spelling import MOST_JOBS, Words, brief

LARGEST_FILE = 2 << 20
_PROGRAM = re.compile(r"(\S*/)?(python[\d.]*|torchrun|bash|sbatch|srun)")
_COMMENT = re.compile(r"""('[^']*'|"(?:[^"\\]|\\.)*"|\\.)|\s#.*""")


@dataclass(frozen=True)
class Listed:
    """`notes` say what was read in another way than it was written."""

    rows: list[Words] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_file(upload: Upload) -> Listed:
    if upload.size > LARGEST_FILE:
        raise ValidationError(f"“{upload.name}” is too large: a list may have {units.size(LARGEST_FILE)}.", TOO_LARGE)
    data = upload.read()
    text = scripts.as_text(data)
    if "\0" in text or data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf")):
        raise ValidationError(f"“{upload.name}” is not plain text. Save it as CSV or as text, and choose that.")
    listed = read(text, is_table=upload.name.lower().endswith((".csv", ".tsv")))
    if not listed.rows:
        raise ValidationError(f"“{upload.name}” lists no job. Give a line of arguments for each.")
    return listed


def read(text: str, is_table: bool = False) -> Listed:
    text = spelling.tidy(text)
    if (body := spelling.uncommented(text)).startswith("["):
        items = spelling.from_json(body)
        _check_count(len(items))
        return Listed([_of_json(item, f"Item {number} of the list") for number, item in enumerate(items, 1)])
    if table := tables.find(text, is_table):
        _check_count(len(table.rows))
        if table.header is None:
            return Listed([_of_line(cells[0], _where(number)) for number, cells in table.rows])
        return Listed(table.arguments(), table.notes)
    lines = spelling.lines(text)
    _check_count(len(lines))
    return Listed([_of_line(line, _where(number)) for number, line in lines])


def _where(number: int) -> str:
    return f"Line {number} of the list"


def _check_count(count: int) -> None:
    if count > MOST_JOBS:
        raise ValidationError(f"The list has {count:,} jobs, and a sweep may have {MOST_JOBS:,}. Split it.")


def _check_length(line: str, where: str) -> None:
    if len(line) > arguments.LONGEST:
        raise ValidationError(f"{where} has more than {arguments.LONGEST:,} characters.")


def _of_line(line: str, where: str) -> Words:
    if line.startswith('{"'):  # JSON Lines
        return _of_json(spelling.from_json(line), where)
    _check_length(line, where)
    line = _COMMENT.sub(lambda found: found[1] or "", line)
    spelling.check_typography(line, where)
    words = arguments.split(line, where)
    if len(words) > 1 and _PROGRAM.fullmatch(words[0]):
        raise ValidationError(f"{where} begins with “{brief(words[0])}”. Give only what follows the script's name.")
    return tuple(words)


def _of_json(item: object, where: str) -> Words:
    match item:
        case str():
            _check_length(item, where)
            return tuple(arguments.split(item, where))
        case list() if all(isinstance(word, str) for word in item):
            return tuple(item)
        case dict():
            return tuple(
                word for name, value in item.items() for word in spelling.words_of_json(spelling.option(name), value)
            )
    raise ValidationError(f"{where} must be a line of arguments, a list of words, or an object of names and values.")
