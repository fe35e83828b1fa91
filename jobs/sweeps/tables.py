"""A list that comes from a spreadsheet: a header of arguments' names, and a row for each job."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from django.core.exceptions import ValidationError

from jobs.sweeps import spelling
from jobs.sweeps.spelling import Words, brief

Row = tuple[int, list[str]]  # with its line's number

_SEPARATORS = "\t;,|"
_MOST_TITLES = 5
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
_FULL_WIDTH = re.compile("[\uff10-\uff19]")
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019]\d{3})+([.,]\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_MANGLED = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|#+)|=.+|[-+]?[\d.,]+ ?%")


@dataclass
class Table:
    """Without a header, it has one column, of whole lines of arguments."""

    header: list[str] | None
    rows: list[Row]
    separator: str = ","
    notes: list[str] = field(default_factory=list)

    def arguments(self) -> list[Words]:
        assert self.header
        names = [name and spelling.option(name) for name in self.header]
        if twin := next((name for name, count in Counter(names).items() if name and count > 1), None):
            raise ValidationError(f"The list has two columns for {brief(twin)}. Remove one.")
        if not self.rows:
            raise ValidationError("The list has a header and no rows. Add a row for each job.")
        number, last = self.rows[-1]
        if _SUMMARY.fullmatch(last[0]) and all(_NUMBER.fullmatch(cells[0]) for _, cells in self.rows[:-1] if cells[0]):
            raise ValidationError(f"Line {number} of the list begins with “{last[0]}”, and seems no job. Remove it.")
        rows = [self._of_row(names, number, cells) for number, cells in self.rows]
        self.notes += list(dict.fromkeys(self._strays()))[:3]
        return rows

    def _strays(self) -> Iterator[str]:
        """Such as a row of units. It may as well be meant, as "auto" among batch sizes is."""
        columns: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for number, cells in self.rows:
            for index, cell in enumerate(cells):
                columns[index] += [(number, cell)] if cell else []
        for column in columns.values():
            words = [(number, cell) for number, cell in column if not _NUMBER.fullmatch(cell)]
            if len(words) == 1 and len(column) > 2:
                yield f"Line {words[0][0]} of the list has “{brief(words[0][1])}” in a column of numbers."

    def _of_row(self, names: list[str], number: int, cells: list[str]) -> Words:
        found: list[str] = []
        for index, cell in enumerate(cells):
            if cell and not (index < len(names) and names[index]):
                raise ValidationError(
                    f"Line {number} of the list has “{brief(cell)}” in column {index + 1}, which has no name. "
                    "Name the column, or remove it."
                )
            if cell:
                found += spelling.words(names[index], self._value(cell, number))
        return tuple(found)

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self.separator == ";" and any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in self.rows for cell in cells)

    def _value(self, cell: str, number: int) -> str:
        if "\n" in cell:
            raise ValidationError(f"A cell that ends on line {number} of the list has a line break, or an open quote.")
        if len(cell) > 1 and cell[0] == cell[-1] == "'":
            return cell[1:-1]
        if _NUMBER.fullmatch(plain := unicodedata.normalize("NFKC", cell)) and _FULL_WIDTH.search(cell):
            cell = plain
        is_decimal = _DECIMAL_COMMA.fullmatch(cell)
        is_grouped = _GROUPED.fullmatch(cell) or (self._has_decimal_commas and _GROUPED_BY_POINTS.fullmatch(cell))
        # Spreadsheets part cells with semicolons just where the comma is the decimal sign.
        if is_decimal and not is_grouped and self.separator == ";":
            if not any("decimal" in note for note in self.notes):
                self.notes.append(f"The list's decimal commas are read as points: {cell} is {cell.replace(',', '.')}.")
            return cell.replace(",", ".")
        if is_decimal or is_grouped or _MANGLED.fullmatch(cell):
            raise ValidationError(
                f"Line {number} of the list has “{brief(cell)}”, which a script would not read as a number. "
                f"Write it as in 1234.5, or as '{brief(cell)}' with the quotes if the script is to get just that."
            )
        return re.sub("^[\u2212\u2013](?=[\\d.]+$)", "-", cell)


def find(text: str, is_expected: bool) -> Table | None:
    """Unless a file's name leads one to expect it, only a first line of several names makes a table."""
    stated = re.match(r'\s*"?sep=(.)"?.*', text)
    if stated:
        text = text[stated.end() :]
    readings = {each: _rows(text, each) for each in (stated[1] if stated else _SEPARATORS)}
    for skipped in range(_MOST_TITLES + 1):
        for separator, rows in readings.items():
            if len(rows) > skipped and _is_header(rows[skipped][1]) and _are_titles(rows[:skipped], is_expected):
                header = rows[skipped][1]
                notes = [
                    f"Line {number} of the list is above its header, and is left out." for number, _ in rows[:skipped]
                ]
                return Table(header, [row for row in rows[skipped + 1 :] if row[1] != header], separator, notes)
    return _single_column(readings) if is_expected and text.strip() else None


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    return len(names) > 1 and all(map(spelling.NAME.fullmatch, names))


def _are_titles(rows: list[Row], is_expected: bool) -> bool:
    filled = [[cell for cell in cells if cell] for _, cells in rows]
    return not rows or (is_expected and all(len(cells) == 1 and not cells[0].startswith("-") for cells in filled))


def _single_column(readings: dict[str, list[Row]]) -> Table:
    if not any(readings.values()):
        raise ValidationError("The list has no rows that can be read. Check that each quotation mark is closed.")
    separator = max(readings, key=lambda each: max((len(cells) for _, cells in readings[each][:1]), default=0))
    rows = readings[separator]
    number, first = rows[0]
    is_file = "." in first[0] and not first[0].startswith("-") and not first[0].endswith("=")
    if len(first) == 1 and spelling.NAME.fullmatch(first[0]) and not is_file:
        return Table(first, rows[1:], separator)
    if all(len(cells) == 1 for _, cells in rows):
        return Table(None, rows)
    if all(cell.startswith("-") or "=" in cell for cell in first) and separator != "\t":
        return Table(None, [(number, [separator.join(cells)]) for number, cells in rows])
    odd = next((cell for cell in first if cell and not spelling.NAME.fullmatch(cell)), first[0])
    raise ValidationError(
        f"Line {number} of the list should name the arguments, as in lr,batch-size, and “{brief(odd)}” is no such name."
    )


def _rows(text: str, separator: str) -> list[Row]:
    """Without blank rows, comments and the empty cells at a row's end. Empty, if this separator cannot be meant."""
    text = re.sub(r"(?m)^#(?![A-Z/0]+[!?]|N/A|##).*", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            while stripped and not stripped[-1]:
                stripped.pop()
            if stripped:
                rows.append((reader.line_num, stripped))
    except csv.Error:
        return []
    return rows
