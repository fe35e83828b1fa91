"""What the hooks of all frameworks share in one Python."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from ..exchange import Exchange
from ..folder import remove_tree
from ..group import Group
from ..protection import NONE, Protection
from .pythons import Python
from .ranks import Ranks, has_tensorflow_workers
from .report import Reporter, summary
from .seeding import Seeding
from .timing import stopwatch
from .training import Training, restoring
from .turns import Turns


class Process:
    def __init__(self, exchange: str, seeding: Seeding, python: Python) -> None:
        self.exchange = Exchange(Path(exchange))
        self.reporter = Reporter(self.exchange)
        self.reporter.is_quiet = python.rank > 0
        self.plan = self.exchange.read_plan()
        self.seeding = seeding
        self.python = python
        self.began_ns = time.time_ns()
        self.is_following = False  # whatever trains inside a followed call is part of that call
        self.faults = 0  # that `guard` has caught
        self._exports_together = False  # reading the model takes all workers, though only the first one's is kept
        self._training: Training | None = None
        self._has_joined = False
        self._export: Callable[[Process], None] | None = None

    @staticmethod
    @functools.lru_cache(maxsize=1)
    def of(exchange: str, seeding: Seeding, python: Python) -> Process:
        return Process(exchange, seeding, python)

    @property
    def has_export(self) -> bool:
        return self._export is not None

    def agree(self, answer: bool) -> bool:
        """The first rank's answer, on all that export together."""
        return bool(self._training.ranks.share(answer)) if self._training and self._exports_together else answer

    def is_main(self) -> bool:
        """Whether training that begins here can be followed. If not, the user is told."""
        if os.getpid() == self.python.pid and threading.current_thread() is threading.main_thread():
            return True
        reason = "Training in another thread or process is neither followed nor checkpointed."
        self.reporter.notice(reason)
        if not self.is_following:
            self.reporter.protection(Protection(NONE, reason=reason))
        return False

    def join(self) -> Training | None:
        """Take this Python's turn, together with its other ranks. None if it must train unprotected."""
        if not self._has_joined:
            self._has_joined = True
            with self.guard(Path(self.plan.resume[-1]).name if self.plan.resume else None):
                turns = Turns(self.plan, self.python, self.reporter)
                ranks = Ranks(self.python, Group.read(self.exchange.root))
                self._training = Training.join(self.exchange, self.plan, turns, self.seeding, ranks)
        return self._training

    @contextlib.contextmanager
    def following(self, training: Training) -> Iterator[None]:
        self.is_following = True
        try:
            with stopwatch.timing(training):
                yield
        finally:
            self.is_following = False
            training.hand_on()

    @contextlib.contextmanager
    def guard(self, checkpoint: str | None) -> Iterator[None]:
        """A fault of ours may cost training its protection, but never let it start from zero in silence."""
        if checkpoint:
            with restoring(checkpoint, self.reporter):
                yield
            return
        try:
            yield
        except Exception as error:
            self.faults += 1
            self.reporter.fault("The training could not be followed", error)
            reason = f"The runner could not follow the training ({summary(error)})."
            self.reporter.protection(Protection(NONE, reason=reason))

    def export_at_exit(self, export: Callable[[Process], Any]) -> None:
        """At exit rather than after the training, since a script may go on to load its best weights."""
        if self._export is None:
            # Registered this late, it runs before the handlers with which the framework shuts down.
            atexit.register(self._leave)
            self.reporter.send("export", due=True)
        self._export = export
        self._exports_together = bool(self._training and self._training.ranks.spans_nodes and has_tensorflow_workers())

    def _leave(self) -> None:
        if os.getpid() != self.python.pid or (self.python.rank and not self._exports_together):
            return
        if self._export and not hasattr(sys, "last_value") and not self.exchange.stopping.exists():
            with self.reporter.shielded("The trained model could not be added to model.tar.gz"):
                if self._training and not self.python.rank:
                    self._training.leave()
                for earlier in self.exchange.export.iterdir():  # of another Python that the same shell script ran
                    remove_tree(earlier)
                self._export(self)
        self.reporter.send("export", due=False, pid=os.getpid())
