"""Rewrites a table's row as names and values, by the header that came before it."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from gpuportal.doctor.progress import names

MOST_COLUMNS = 40

_COUNTERS = {"e": "epoch", "#": "step", "epochs": "epoch", "steps": "step", "iters": "iter", "iterations": "iter"}
_COUNTER_NAMES = names.vocabulary("epoch ep step iter iteration batch global_step round episode")
_UNWANTED = names.vocabulary("class images instances labels targets size img_size gpu_mem")
_BAR = re.compile(rb": +\d{1,3}%")
_ROW_START = re.compile(rb"[ \t|]*+(?:\d|all )")
_CELL = re.compile(rb"[^\s|,]+")
_VALUE = re.compile(rb"[-+]?(?:\.?\d[\w.:/%+-]{0,30}|nan|inf)|all|-+|None", re.IGNORECASE)
_NUMBER_ALONE = re.compile(rb"(?<![\w@.-])[-+]?\.?\d")


@dataclass
class Tables:
    # The latest headers, newest first. One with spaces in its names is kept split in both ways.
    headers: list[list[str]] = field(default_factory=list)

    def note_header(self, body: bytes) -> bool:
        found = [list(columns) for columns in _columns(_before_bar(body))] if len(body) < 600 else []
        if found and found[0] not in self.headers[:1]:
            self.headers = (found + [header for header in self.headers if header not in found])[:4]
        return bool(found)

    def rewrite(self, body: bytes) -> bytes | None:
        if not self.headers or not _ROW_START.match(body):
            return None
        row = _before_bar(body)
        cells = [cell for cell in _CELL.findall(row.replace(b"No log", b"-")) if cell not in (b"+", b"*")]
        header = next((header for header in self.headers if len(header) == len(cells)), None)
        if header is None or not all(map(_VALUE.fullmatch, cells)):
            return None
        named = [b"%s: %s" % (name.encode(), cell) for name, cell in zip(header, cells, strict=True) if name]
        return b", ".join(named) + body[len(row) :]


def _before_bar(body: bytes) -> bytes:
    bar = _BAR.search(body) if b"%" in body else None
    return body[: bar.start()] if bar else body


@lru_cache(maxsize=64)
def _columns(line: bytes) -> tuple[tuple[str, ...], ...]:
    if not line.isascii() or b":" in line.replace(b"@.5:", b"") or b"=" in line or _NUMBER_ALONE.search(line):
        return ()
    text = line.decode().lower().strip(" |\t")
    splits = []
    for separator in (r"\s*[|,\t]\s*|\s{2,}", r"[\s|,]+"):
        # skorch's column "cp" is blank in most rows.
        columns = [_COUNTERS.get(name, name)[:40] for name in re.split(separator, text) if name != "cp"]
        if not 2 <= len(columns) <= MOST_COLUMNS:
            continue
        described = [names.describe(name.encode(), "") for name in columns]
        is_counted = not _COUNTER_NAMES.isdisjoint(columns[:2])
        if (is_counted and any(name and name.is_result for name in described)) or (
            columns[0] == "class" and "map" in text
        ):
            splits.append(tuple("" if name in _UNWANTED else _plain(name) for name in columns))
    return tuple(dict.fromkeys(splits))


def _plain(name: str) -> str:
    """Box(P is a group's name and its first column."""
    return name if name.count("(") == name.count(")") else name.replace("(", "_").replace(")", "").replace(":", "-")
