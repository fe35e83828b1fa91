"""Pick the lines of a block that could matter, with as little work for each line as can be."""

import re
from itertools import compress, count

from gpuportal.doctor.causes import matching
from gpuportal.doctor.causes.ledger import Ledger
from gpuportal.doctor.causes.matching import Meaning, Suspicion
from gpuportal.doctor.causes.rule import shape

MOST_REMEMBERED = 4096
_ESCAPE = 0x1B
_ERASURE = re.compile(rb"\x1b\[\d+K")  # its digit decides what a terminal shows
_ZEROS = bytes.maketrans(b"123456789", b"000000000")


class Sieve:
    """Remembers what it has found out about shapes and lines. That saves time and never changes a result."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._suspicions: dict[bytes, Suspicion] = {}
        self._notable: set[bytes] = set()
        self._progressing: set[bytes] = set()
        self._meanings: dict[bytes, Meaning] = {}

    def sift(self, block: bytes) -> None:
        """`block` is whole lines, without the last newline."""
        ledger = self._ledger
        shapes = shape(block).split(b"\n")
        first = ledger.lines + 1
        ledger.lines += len(shapes)
        present = set(shapes)
        may_skip = not ledger.wanted and self._notable.isdisjoint(present)
        if may_skip and matching.are_dull(present.difference(self._suspicions)):
            return
        self._learn(present)
        notable, progressing = present & self._notable, present & self._progressing
        if not notable and not (ledger.wanted and progressing):
            return
        lines = block.split(b"\n")
        numbers = list(compress(count(), map(notable.__contains__, shapes)))
        if not (progressing and ledger.wanted):
            numbers = self._without_repeats(numbers, block, lines, shapes)
        done = 0
        for number in (*numbers, len(lines)):
            if progressing:
                while done < number and ledger.wanted:
                    if shapes[done] in progressing:
                        ledger.note(first + done, lines[done], self._meaning(lines[done], shapes[done]))
                    done += 1
                done = number + 1
            if number < len(lines):
                ledger.note(first + number, lines[number], self._meaning(lines[number], shapes[number]))

    def _without_repeats(self, numbers: list[int], block: bytes, lines: list[bytes], shapes: list[bytes]) -> list[int]:
        """Of a line that only its numbers tell from the others, the last is all that the ledger keeps."""
        if len(numbers) < len(lines) // 8 or _ERASURE.search(block):
            return numbers
        keys = block.translate(_ZEROS).split(b"\n")
        last = sorted(dict(zip(map(keys.__getitem__, numbers), numbers, strict=True)).values())
        if any(self._suspicions[shapes[number]].reads_numbers for number in last):
            return numbers
        meanings = [self._meaning(lines[number], shapes[number]) for number in last]
        if not self._ledger.wanted and not any(meaning.hits for meaning in meanings):
            return last  # progress counts only after a line that may be blamed
        return last if self._progressing.isdisjoint(shapes) and all(map(matching.is_repeatable, meanings)) else numbers

    def _learn(self, shapes: set[bytes]) -> None:
        if len(self._suspicions) > MOST_REMEMBERED:
            self._suspicions, self._notable, self._progressing = {}, set(), set()
        for new in shapes.difference(self._suspicions):
            self._suspicions[new] = suspicion = matching.suspect(new)
            if suspicion.wordings or suspicion.exception:
                self._notable.add(new)
            elif suspicion.progress:
                self._progressing.add(new)

    def _meaning(self, line: bytes, its_shape: bytes) -> Meaning:
        suspicion = self._suspicions[its_shape]
        is_exact = suspicion.reads_numbers or (_ESCAPE in line and _ERASURE.search(line))
        key = line if is_exact else line.translate(_ZEROS)
        meaning = self._meanings.get(key)
        if meaning is None:
            if len(self._meanings) > MOST_REMEMBERED:
                self._meanings.clear()
            meaning = self._meanings[key] = matching.read(line, suspicion)
        return meaning
