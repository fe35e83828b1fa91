"""What every part of the supervisor knows about its start."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable, TypeVar

from . import room, starts
from .exchange import Exchange
from .folder import JobFolder, remove_tree
from .spec import Spec
from .stop import Stop
from .streams import Journal, Stream

T = TypeVar("T")

NOTICE_SECONDS = 600


class Context:
    def __init__(
        self, spec: Spec, here: Path, folder: JobFolder, number: int, stop: Stop, continued: bool = False
    ) -> None:
        self.spec = spec
        self.here = here
        self.folder = folder
        self.number = number
        self.stop = stop
        self.continued = continued
        self.path = starts.path(number)
        self.working_folder = here / "work" / f"{number:04d}"
        self.exchange = Exchange(here / "work" / f"{number:04d}.runner")
        self.outgoing = self.exchange.private / "outgoing"  # what the supervisor itself stages
        self.is_shared = spec.access == "shared"  # the working folder is inside the job folder
        self._noticed: dict[str, float] = {}
        self.journal = room.insist(lambda: Journal(folder, f"{self.path}/journal-0.jsonl", continued))
        self.log = room.insist(lambda: Stream(folder, f"{self.path}/log-0.txt", continued))
        self.insist(self._create_exchange)

    def insist(self, work: Callable[[], T], give_up: Callable[[], bool] = bool, patience: float = float("inf")) -> T:
        """Do work, waiting for room if need be, but not past a request to stop."""
        return room.insist(work, self.report_full, lambda: self.stop.requested or give_up(), patience)

    def report_full(self) -> None:
        self.notice("The cluster's disk or quota is full. The job waits for room: free some there.")

    def notice(self, text: str, topic: str | None = None) -> None:
        """For a trouble that may come up again and again."""
        if time.monotonic() >= self._noticed.get(topic or text, 0):
            self._noticed[topic or text] = time.monotonic() + NOTICE_SECONDS
            self.journal.notice(text)

    def is_superseded(self) -> bool:
        """Whether the scheduler has given this node up and started the job again."""
        return bool(starts.numbers(self.folder, self.number + 1))

    def _create_exchange(self) -> None:
        remove_tree(self.exchange.root)
        self.exchange.create()
        self.outgoing.mkdir(parents=True)
