"""Read a log piece by piece, with the same result however it is split."""

import base64
from collections.abc import Iterator
from typing import Any

from gpuportal.doctor.causes import wording
from gpuportal.doctor.causes.blame import Blame
from gpuportal.doctor.causes.fallback import fallback
from gpuportal.doctor.causes.ledger import Ledger
from gpuportal.doctor.causes.sieve import Sieve
from gpuportal.doctor.findings import Finding

FORMAT = 1
BLOCK_BYTES = 1 << 16
LINE_BYTES = 2048  # of a longer line, the two ends are read


class CauseReader:
    def __init__(self, state: dict[str, Any] | None = None) -> None:
        if not state or state.get("format") != FORMAT:
            state = {}
        self._ledger = Ledger(state)
        self._unfinished = base64.b64decode(state.get("unfinished", ""))
        self._after_return: bool = state.get("after_return", False)
        self._sieve = Sieve(self._ledger)

    def state(self) -> dict[str, Any]:
        unfinished = base64.b64encode(self._unfinished).decode()
        return {"format": FORMAT, "unfinished": unfinished, "after_return": self._after_return, **self._ledger.state()}

    def feed(self, data: bytes) -> None:
        for offset in range(0, len(data), BLOCK_BYTES):
            block = self._with_newlines(data[offset : offset + BLOCK_BYTES])
            lines, newline, rest = (self._unfinished + block).rpartition(b"\n")
            self._unfinished = _clip(rest)
            if newline:
                self._sieve.sift(b"\n".join(_clipped(lines)))

    def findings(self, exit_code: int | None) -> list[Finding]:
        """Root cause first. No exit code means that the job is held, refused or still running."""
        ledger = self._ended()
        blamed = Blame(ledger, exit_code).causes()
        found = [wording.finding(seen, ledger.sightings(), fatal=True) for seen in blamed]
        if unused := fallback(ledger, exit_code, blamed):
            found.append(wording.finding(unused, ledger.sightings(), fatal=False))
        return found

    def last_exception(self) -> str:
        """Of those that no rule knows."""
        return next((seen.evidence for seen in self._ended().sightings()[::-1] if seen.rule.name == "exception"), "")

    def _ended(self) -> Ledger:
        ended = CauseReader(self.state())
        if ended._unfinished:
            ended.feed(b"\n")
        return ended._ledger

    def _with_newlines(self, block: bytes) -> bytes:
        """Each state of a progress bar is a line, as a message may be overwritten. Without NUL, UTF-16 reads well."""
        block = block.replace(b"\0", b"")
        if not block:
            return block
        counted = self._after_return and block.startswith(b"\n")
        self._after_return = block.endswith(b"\r")
        block = block[1:] if counted else block
        return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _clip(line: bytes) -> bytes:
    return line if len(line) <= LINE_BYTES else line[: LINE_BYTES // 2] + line[-LINE_BYTES // 2 :]


def _clipped(block: bytes) -> Iterator[bytes]:
    """Runs of whole lines, with each long line clipped, found without visiting every line."""
    start = position = 0
    while len(block) - position > LINE_BYTES:
        newline = block.rfind(b"\n", position, position + LINE_BYTES + 1)
        if newline < 0:
            newline = block.find(b"\n", position)
            end = len(block) if newline < 0 else newline
            yield block[start:position] + _clip(block[position:end])
            if newline < 0:
                return
            start = newline + 1
        position = newline + 1
    yield block[start:]
