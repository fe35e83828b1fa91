"""Progress on one line of stderr, which is wiped at the end. Without a terminal, nothing is drawn."""

import math
import os
import sys
import time
from typing import Self

from gpuportal.cli.client import screen
from gpuportal.doctor import amounts

CELLS = 20
REDRAW_SECONDS = 0.1


class Bar:
    def __init__(self) -> None:
        self.visible = screen.has_terminal()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write("")

    def draw(self, label: str, share: float | None, detail: str) -> None:
        if not self.visible:
            return
        done = round(CELLS * min(max(share or 0, 0), 1))
        gauge = "" if share is None else f"[{'#' * done}{'-' * (CELLS - done)}] "
        text = screen.plain(f"{label} {gauge}{detail}")
        # A line that wrapped could not be drawn over.
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        text = text[:room]
        while screen.width(text) > room:
            text = text[:-1]
        self._write(text)

    def _write(self, text: str) -> None:
        if self.visible:
            print(screen.WIPE + text, end="", file=sys.stderr, flush=True)


class Transfer(Bar):
    def __init__(self, label: str, total: int) -> None:
        super().__init__()
        self._label = label
        self._total = total
        self._done = 0
        self._began = time.monotonic()
        self._drawn = -math.inf

    def advance(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if now - self._drawn < REDRAW_SECONDS and self._done < self._total:
            return
        self._drawn = now
        detail = f"{screen.size(self._done)} of {screen.size(self._total)}"
        if now - self._began > 1 and 0 < self._done < self._total:
            rate = self._done / (now - self._began)
            detail += f", {screen.size(rate)}/s, {amounts.span((self._total - self._done) / rate)} left"
        self.draw(self._label, self._done / (self._total or 1), detail)
