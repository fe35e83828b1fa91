"""Picks the lines to read, since Python cannot parse every line of a big log quickly enough.

At first every line is read. Later the log is cut into blocks that grow with it, and the last line of each shape in a
block is read. A line of a new shape is read at once. Each choice depends only on the bytes up to the line or block in
question, so it is the same however they arrive.
"""

import re
import string
from dataclasses import dataclass, field
from typing import Protocol
from zlib import crc32

LONGEST_LINE = 4096
WHOLE_LINES = 2000
SLOW_LINES = 1000
PATIENCE = 100
SMALLEST_BLOCK, LARGEST_BLOCK = 512, 32768
GROWTH = 100
MOST_SHAPES = 10
MOST_NOVELTIES = 3

# A line's shape is its letters, less the e of exponents. A question mark tells a bar that has just been opened.
_LOWER = bytes(range(256)).lower()
_NOT_SHAPE = bytes(set(range(256)) - set(string.ascii_letters.encode() + b"\n?") | set(b"eE"))
_BLANK = re.compile(b"\n+")
_TELLING = re.compile(b"loss|poch|stp")


class Listener(Protocol):
    def read(self, line: bytes) -> bool:
        """Returns whether the line told of training."""

    def is_slow(self) -> bool:
        """Whether lines come so rarely that waiting for a block would hold up news."""


@dataclass
class Skimmer:
    held: bytes = b""  # the unfinished line, or block
    block: int = 0  # the present block's size; 0 while every line is read
    done: int = 0  # how many of its lines have been dealt with
    known: list[int] = field(default_factory=list)  # checksums of the previous block's shapes
    is_noisy: bool = False  # it had so many shapes that a new one means little
    size: int = SMALLEST_BLOCK
    busy: bool = False  # the present block has told of training
    whole_lines: int = WHOLE_LINES
    slow_lines: int = SLOW_LINES
    patience: int = 5 * PATIENCE  # lines to go without news of training before skimming begins

    def feed(self, data: bytes, listener: Listener) -> None:
        text = self.held + data.replace(b"\r", b"\n")
        start = 0
        if b"\n" in data or b"\r" in data:
            while (after := (self._read_block if self.block else self._read_line)(text, start, listener)) > start:
                start = after
        self.held = text[start : start + self.block + LONGEST_LINE]

    def flush(self, listener: Listener) -> None:
        """Deal with all that is held, as if a line ended here."""
        if self.held:
            self.feed(b"\n", listener)
        if self.held:
            lines, shapes = _split(self.held[:-1])
            self._skim(lines, shapes, len(lines), listener)
        self.held, self.done = b"", 0

    def renew(self) -> None:
        self.block, self.patience = 0, 5 * PATIENCE
        self.whole_lines = max(self.whole_lines, WHOLE_LINES // 2)

    def _read_line(self, text: bytes, start: int, listener: Listener) -> int:
        if blank := _BLANK.match(text, start):
            return blank.end()
        end = text.find(b"\n", start)
        if end < 0:
            return start
        line = text[start : min(end, start + LONGEST_LINE)]
        cost = 1 + len(line) // 512
        self.patience = PATIENCE if listener.read(line) else max(0, self.patience - cost)
        if self.whole_lines:
            self.whole_lines = max(0, self.whole_lines - cost)
        else:
            self.slow_lines -= cost
        if not self.patience or not self._can_read_all(listener):
            self.block = self.size if self.patience else LARGEST_BLOCK
            self.known, self.busy = [], False
        return end + 1

    def _can_read_all(self, listener: Listener) -> bool:
        return self.whole_lines > 0 or (self.slow_lines > 0 and listener.is_slow())

    def _read_block(self, text: bytes, start: int, listener: Listener) -> int:
        """A block ends with the line that reaches its size. Returns `start` if that line has not ended yet."""
        end = text.find(b"\n", start + self.block)
        last = end if end >= 0 else text.rfind(b"\n", start)
        if last < 0:
            return start
        lines, shapes = _split(text[start : min(last, start + self.block + LONGEST_LINE)])
        distinct = list(dict.fromkeys(shapes))
        novel = [shape for shape in distinct[:MOST_SHAPES] if crc32(shape) not in self.known]
        if self.is_noisy:
            novel = _telling(novel)
        for shape in novel[:MOST_NOVELTIES] + _telling(distinct[MOST_SHAPES:])[:1]:
            stop = shapes.index(shape) + 1
            if stop > self.done and self._skim(lines, shapes, stop, listener) and self._resume(listener):
                return last + 1 if stop == len(lines) else start + sum(map(len, lines[:stop])) + stop
        if end < 0:
            return start
        self._skim(lines, shapes, len(lines), listener, distinct)
        self.known, self.done = [crc32(shape) for shape in distinct[: 2 * MOST_SHAPES]], 0
        self.block, self.is_noisy = LARGEST_BLOCK, len(distinct) > 4 * MOST_SHAPES
        if self.busy:
            self.block = self.size = min(LARGEST_BLOCK, self.size + self.size // GROWTH)
            if not listener.is_slow():
                self.slow_lines = min(SLOW_LINES, self.slow_lines + 1)
            self._resume(listener)
        self.busy = False
        return end + 1

    def _resume(self, listener: Listener) -> bool:
        """Go back to reading every line, if that can be afforded."""
        if self._can_read_all(listener):
            self.block, self.done, self.patience = 0, 0, PATIENCE
        return not self.block

    def _skim(
        self,
        lines: list[bytes],
        shapes: list[bytes],
        stop: int,
        listener: Listener,
        distinct: list[bytes] | None = None,
    ) -> bool:
        """Deal with the lines up to `stop`. `distinct` saves finding the shapes of a whole block again."""
        told = False
        if self.done or distinct is None:
            lines, shapes = lines[self.done : stop], shapes[self.done : stop]
            distinct = list(dict.fromkeys(shapes))
        for index in _choose(lines, shapes, distinct):
            told |= listener.read(lines[index][:LONGEST_LINE])
        self.done = stop
        self.busy |= told
        return told


def _split(text: bytes) -> tuple[list[bytes], list[bytes]]:
    return text.split(b"\n"), text.translate(_LOWER, _NOT_SHAPE).split(b"\n")


def _telling(shapes: list[bytes]) -> list[bytes]:
    joined = b" ".join(shapes)
    return list(filter(_TELLING.search, shapes)) if b"loss" in joined or b"poch" in joined or b"stp" in joined else []


def _choose(lines: list[bytes], shapes: list[bytes], distinct: list[bytes]) -> list[int]:
    """The last line of each shape, the line before it, and the headings that say where in training they belong."""
    if len(distinct) > MOST_SHAPES:
        latest = list(dict.fromkeys(shapes[: -4 * MOST_SHAPES : -1]))[: 1 if len(distinct) > 4 * MOST_SHAPES else 5]
        distinct = _telling(distinct)[-MOST_SHAPES:] + latest
    backwards = shapes[::-1]
    last = {shape: index for shape in distinct for index in _nearest(backwards, [shape], len(shapes))}
    if b"" in last:  # blank, or a table's row
        rows = (i for i in range(last[b""], max(-1, last[b""] - 6), -1) if not shapes[i] and b"." in lines[i])
        if (row := next(rows, None)) is None:
            del last[b""]
        else:
            last[b""] = row
    chosen = set(last.values())
    # What comes before a heading, or before a new bar, is an epoch's final report.
    for shape, index in last.items():
        if b"?" in shape or (b"poch" in shape and b"loss" not in shape):
            chosen.update([i for i in range(max(0, index - 4), index) if shapes[i]][-1:])
    if len(last) > 1:
        for words in ((b"stp", b"itr"), (b"poch",)):
            headings = [shape for shape in last if words[0] in shape or words[-1] in shape]
            for index in [index for index in chosen if shapes[index] not in headings and b"poch" not in shapes[index]]:
                chosen.update(_nearest(backwards, headings, index))
    return sorted(chosen)


def _nearest(backwards: list[bytes], headings: list[bytes], index: int) -> list[int]:
    """The last line before `index` that has one of these shapes, if any."""
    found = []
    for heading in headings:
        try:
            found.append(len(backwards) - 1 - backwards.index(heading, len(backwards) - index))
        except ValueError:
            continue
    return [max(found)] if found else []
