"""Results go to stdout and remarks to stderr. No text from the portal reaches either as a control character."""

import json
import os
import re
import sys
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

# Controls, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
WIPE = "\r\x1b[K"


def plain(value: object) -> str:
    """On one line."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def show(text: object) -> None:
    print(_lines(text), flush=True)


def tell(text: str) -> None:
    print(WIPE * has_terminal() + _lines(text), file=sys.stderr, flush=True)


def has_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def json_document(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def json_line(value: object) -> None:
    print(json.dumps(value), flush=True)


def table(rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> None:
    """`right`: the columns of numbers. An unknown value is a dash."""
    cells = [["-" if value is None else plain(value) for value in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (most - width(cell)) for cell, most in zip(row, widths, strict=True)]
        padded = (gaps[at] + cell if at in right else cell + gaps[at] for at, cell in enumerate(row))
        print("  ".join(padded).rstrip())
    sys.stdout.flush()


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))


def size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1024 or unit == "GB":
            break
        count /= 1024
    return f"{count:,.{0 if unit == 'B' else 1}f} {unit}"


def moment(text: str | None) -> str | None:
    """In this machine's time zone."""
    return text and f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M}"


def _lines(text: object) -> str:
    return "\n".join(map(plain, str(text).expandtabs().split("\n")))
