"""Tables as CSV downloads, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

from django.http import HttpResponse

from jobs import inert

FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # some locales take the wide forms too


def response(filename: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> HttpResponse:
    """Numbers stay numbers, and None is an empty cell. Without the byte order mark, Excel does not read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # so no locale splits a text at its own separator
    writer.writerows([_cell(value) for value in row] for row in (header, *rows))
    answer = HttpResponse(text.getvalue().encode("utf-8-sig", "replace"), content_type="text/csv; charset=utf-8")
    return inert.attachment(answer, filename)


def _cell(value: object) -> object:
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_SIGNS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value
