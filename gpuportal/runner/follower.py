"""The runner on each node but the first. It runs the script when it is told to, and reports what becomes of it."""

from __future__ import annotations

import contextlib
import os
import queue
import shutil
import sys
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from . import caches, child, meeting, room, starts
from .child import Child
from .crew import Report, keep_alive
from .exchange import Exchange, Plan
from .exits import BROKEN, FAILED, INTERRUPTED, SUCCEEDED
from .folder import JobFolder, remove_tree
from .group import Group
from .meeting import Seat
from .merging import Lines
from .spec import Spec
from .stop import POLL_SECONDS, Stop, in_background
from .streams import Stream
from .wire import Link

PASSED_ON = ("error", "protection")  # of the hook's events. For the rest, the first rank speaks for all
LOOK_SECONDS = 1.0
LAST_WORDS_SECONDS = 2.0


def follow(spec: Spec, folder: JobFolder, seat: Seat, stop: Stop) -> int:
    """Return the runner's exit status. Slurm reports the greatest of all, so this one leaves that to the first node."""
    try:
        met = stop.during(lambda: meeting.visit(seat, lambda: starts.has_result(folder, spec.first_start)))
    except meeting.Unmet as error:
        print(f"gpuportal: {error}", file=sys.stderr)
        return BROKEN
    except ConnectionError:
        return INTERRUPTED
    return Follower(spec, folder, stop, *met).serve() if met else SUCCEEDED


class _Log(Stream):
    """The node's own log, whose whole lines also go to the first node."""

    def __init__(self, folder: JobFolder, name: str, link: Link) -> None:
        super().__init__(folder, name)
        self._link = link
        self._lines = Lines()

    def write(self, data: bytes) -> None:
        super().write(data)
        self._pass_on(self._lines.take(data))

    def end_line(self) -> None:
        self._pass_on(self._lines.finish())

    def _pass_on(self, lines: bytes) -> None:
        if lines:
            _tell(self._link, lines=lines.decode("latin-1"))


class Follower:
    def __init__(self, spec: Spec, folder: JobFolder, stop: Stop, group: Group, link: Link) -> None:
        self._spec = spec
        self._folder = folder
        self._stop = stop
        self._group = group
        self._link = link
        self._orders: queue.Queue[dict[str, Any]] = queue.Queue()
        self._exchange: Exchange | None = None
        self._log: _Log | None = None
        self._environment: dict[str, str] | None = None
        self._script: Child | None = None
        self._report = Report()
        self._is_signalled = self._is_terminated = False
        self._looked = 0.0

    def serve(self) -> int:
        keep_alive(self._link)
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            while True:
                try:
                    order = self._orders.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    order = {"order": ""}
                word = order.pop("order")
                if word in ("leave", "lost"):
                    return SUCCEEDED if word == "leave" else INTERRUPTED
                if word:
                    getattr(self, f"_{word}")(**order)
                self._watch()
        finally:
            self._leave()

    def _listen(self) -> None:
        try:
            while True:
                order = self._link.receive()
                if order:
                    self._orders.put(order)
        except (OSError, ValueError):
            self._orders.put({"order": "lost"})

    def _run(self, plan: dict[str, Any], variables: dict[str, str]) -> None:
        self._report, self._is_terminated = Report(), False
        try:
            room.insist(lambda: self._launch(Plan(**plan), variables), give_up=lambda: self._stop.requested)
        except (OSError, ValueError) as error:
            _tell(self._link, event={"event": "error", "text": f"The script could not be started on a node: {error}"})
            self._send(Report(FAILED, is_over=True, may_be_saving=False))

    def _launch(self, plan: Plan, variables: dict[str, str]) -> None:
        working_folder, index = Path(plan.working_folder), self._group.node
        for folder in (working_folder, *map(Path, plan.resume)):
            caches.refresh(folder)
        self._log = self._log or _Log(self._folder, f"{starts.path(plan.start)}/node-{index}.txt", self._link)
        if not (self._exchange and self._environment):
            # One of its own, since a file that two nodes append to loses lines on NFS.
            exchange = Exchange(working_folder.with_name(f"{working_folder.name}.node{index}.runner"))
            remove_tree(exchange.root)
            exchange.create()
            exchange.private.mkdir()
            self._group.write(exchange.root)
            self._exchange, self._environment = exchange, child.environment(self._spec, working_folder, exchange)
            self._group.add_variables(self._environment)
        self._exchange.reset()
        self._exchange.write_plan(plan)
        self._script = Child(self._spec, working_folder, {**self._environment, **variables}, self._log, self._record)

    def _record(self, sample: dict[str, Any]) -> None:
        _tell(self._link, sample=sample)

    def _warn(self) -> None:
        if self._exchange:
            with contextlib.suppress(OSError):
                self._exchange.warned.touch()

    def _terminate(self, stopping: bool) -> None:
        if self._exchange and stopping:
            with contextlib.suppress(OSError):
                self._exchange.stopping.touch()
        if self._script and not self._script.is_over():
            self._is_terminated = True
            self._script.terminate()

    def _close(self, patience: float) -> None:
        self._watch()
        script, self._script = self._script, None
        if script and self._log:
            script.close(patience)
            self._log.end_line()
            self._pass_on_events()
            _tell(self._link, tail=script.tail.decode("latin-1"))
        self._send(replace(self._report, is_over=True, may_be_saving=False, is_closed=True))

    def _watch(self) -> None:
        if self._stop.requested and not self._is_signalled:
            # The script goes on until the first node has had it save.
            self._is_signalled = True
            self._warn()
            _tell(self._link, signalled=True)
        script, is_due = self._script, time.monotonic() - self._looked >= LOOK_SECONDS
        if is_due and self._exchange:
            self._looked = time.monotonic()
            with contextlib.suppress(OSError):
                os.utime(self._exchange.root)  # tells later starts that this one is alive
        if script is None or (self._report.is_over and not is_due):
            return
        is_over = script.is_over()
        code = script.exit_code()
        self._pass_on_events()
        may_be_saving = not is_over and (not self._is_terminated or script.may_be_saving())
        self._send(Report(code, is_over, script.has_saved(), may_be_saving, script.was_killed_from_outside()))

    def _pass_on_events(self) -> None:
        with contextlib.suppress(OSError):
            for event in self._exchange.receive() if self._exchange else ():
                if event["event"] in PASSED_ON:
                    _tell(self._link, event=event)

    def _send(self, report: Report) -> None:
        if report != self._report:
            self._report = report
            _tell(self._link, report=asdict(report))

    def _leave(self) -> None:
        if self._script:
            self._script.close(0)
        if self._log:
            with contextlib.suppress(Exception):
                in_background(self._log.close).result(LAST_WORDS_SECONDS)
        if self._exchange:
            shutil.rmtree(self._exchange.root, ignore_errors=True)


def _tell(link: Link, **message: Any) -> None:
    try:
        link.send(message)
    except OSError:
        link.close()
