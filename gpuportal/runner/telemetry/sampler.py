"""A thread that takes one node's samples while the script runs."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from concurrent.futures import Future, wait
from typing import Any, Callable, Dict

from .. import family, node
from ..stop import in_background
from .gpus import Gpus
from .usage import Blocking, Memory, Work

GLANCES = 10  # in a sample, at most
LEAST_GLANCE_SECONDS = 0.05
GPU_SECONDS = 3.0  # that a sample waits for nvidia-smi. A later answer goes into a later sample
FAMILY_SECONDS = 1.1  # the supervisor's own list of processes is seldom older

Record = Callable[[Dict[str, Any]], None]


class Sampler:
    def __init__(self, seconds: float, guard: int, record: Record) -> None:
        self._seconds = seconds
        self._guard = guard
        self._record = record
        self._work, self._memory, self._blocking, self._gpus = Work(), Memory(), Blocking(), Gpus()
        self._pids: list[int] = []
        self._answer: Future[list[dict[str, Any]] | None] | None = None
        self._was_late = False
        self._began = self._measured = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        """Never waits: the thread may be stuck on a process that is."""
        self._closed.set()
        self._gpus.close()

    def _run(self) -> None:
        pause = max(self._seconds / GLANCES, LEAST_GLANCE_SECONDS)
        while not self._closed.wait(max(0, min(pause, self._measured + self._seconds - time.monotonic()))):
            with contextlib.suppress(Exception):  # a lost sample is no reason to lose the next, or to alarm anyone
                if time.monotonic() >= self._measured + self._seconds:
                    self._sample()
                else:
                    self._pids = self._pids or self._family()
                    self._blocking.glance(self._pids)

    def _family(self) -> list[int]:
        since = max(self._began, time.monotonic() - min(FAMILY_SECONDS, self._seconds))
        return [process.pid for process in family.descendants(since) if process.pid != self._guard]

    def _sample(self) -> None:
        began, self._measured = self._measured, time.monotonic()
        earlier, self._pids = self._pids, self._family()
        seconds = self._measured - began
        ticks, held = self._work.ticks(self._pids), self._memory.held_bytes(self._pids)
        if not self._pids:
            return
        sample = {
            "node": node.full_name(),
            "seconds": round(seconds, 3),
            "cpus": round(ticks / os.sysconf("SC_CLK_TCK") / seconds, 2),
            "memory_mb": None if held is None else round(held / 2**20),
            "io_wait": self._blocking.share(),
            "gpus": self._ask_gpus([*{*earlier, *self._pids}]),
        }
        if not self._closed.is_set():
            self._record(sample)

    def _ask_gpus(self, pids: list[int]) -> list[dict[str, Any]] | None:
        if self._answer is None:
            self._answer = in_background(lambda: self._look(pids))
            wait([self._answer], GPU_SECONDS)
        if not self._answer.done():
            return None
        answer, self._answer = self._answer, None
        if self._was_late:  # so that the next sample has an answer too
            self._answer = in_background(lambda: self._look(pids))
        return None if answer.exception() else answer.result()

    def _look(self, pids: list[int]) -> list[dict[str, Any]] | None:
        began = time.monotonic()
        try:
            return self._gpus.look(pids)
        finally:
            self._was_late = time.monotonic() - began > GPU_SECONDS
