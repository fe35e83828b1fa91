"""One run of the script on all nodes of a start, which the supervisor follows as it follows a `Child`."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import cast

from . import caches, family, merging, node
from .child import Child
from .context import Context
from .crew import SILENT_SECONDS, Crew, Member, Report
from .exits import CHECKPOINTED, FAILED
from .stop import POLL_SECONDS
from .streams import Stream

OF_THE_ROUND = ("GPUPORTAL_SEED", "GPUPORTAL_START_FROM")
STRAGGLING_SECONDS = 600.0  # after one node's exit 85, in which another may still be saving
CLOSING_SECONDS = 5.0  # in an eviction, when the scheduler's patience is short
LAST_LINES = 60


class Spread:
    def __init__(self, context: Context, crew: Crew, environment: dict[str, str]) -> None:
        self._context = context
        self._crew = crew
        self._members = crew.members
        self._failure: tuple[Member | None, int] | None = None  # the first
        self._first_85: float | None = None
        self._is_closed = False
        for member in self._members:
            member.report = Report()
            if member.is_lost:
                member.give_up()
        context.stop.check()
        log = cast(Stream, crew.log)
        self._child = Child(context.spec, context.working_folder, environment, log, context.journal.sample)
        self.pid = self._child.pid
        variables = {name: environment[name] for name in OF_THE_ROUND if name in environment}
        crew.order("run", plan=asdict(context.exchange.read_plan()), variables=variables)

    @property
    def tail(self) -> bytes:
        culprit = self._failure[0] if self._failure else None
        return self._child.tail + (culprit.tail if culprit else b"")

    def exit_code(self) -> int | None:
        """The first failure counts at once, since the other nodes may wait for that one for ever."""
        self._crew.log.flush(merging.HOLD_SECONDS)
        nodes: list[Member | None] = [*self._members, None]
        codes = [member.report.exit_code if member else self._child.exit_code() for member in nodes]
        for member, code in zip(nodes, codes):
            if code and code != CHECKPOINTED and not self._failure:
                self._failure = member, code
        if CHECKPOINTED in codes and None in codes and not self._failure:
            self._first_85 = self._first_85 or time.monotonic()
            if time.monotonic() - self._first_85 > STRAGGLING_SECONDS:
                self._failure = nodes[codes.index(None)], FAILED
        if self._failure:
            return self._failure[1]
        return None if None in codes else CHECKPOINTED if CHECKPOINTED in codes else 0

    def has_saved(self) -> bool:
        """A node that was killed may have left its part of the script's files half written."""
        saved = [self._child.has_saved(), *(member.report.has_saved for member in self._members)]
        codes = [self._child.exit_code(), *(member.report.exit_code for member in self._members)]
        return any(saved) and all(has or code == 0 for has, code in zip(saved, codes))

    def was_killed_from_outside(self) -> bool:
        return self._child.was_killed_from_outside() or any(each.was_killed_from_outside for each in self._reports())

    def processes(self) -> list[family.Process]:
        """Those on this node."""
        return self._child.processes()

    def is_over(self) -> bool:
        return self._child.is_over() and all(report.is_over for report in self._reports())

    def may_be_saving(self) -> bool:
        return self._child.may_be_saving() or any(report.may_be_saving for report in self._reports())

    def terminate(self) -> None:
        self._crew.order("terminate", stopping=self._context.exchange.stopping.exists())
        self._child.terminate()

    def close(self, patience: float) -> None:
        """Raise if a node turns out to be lost, since the script's failure then comes of that."""
        if self._is_closed:
            return
        self._is_closed, stop, began = True, self._context.stop, time.monotonic()
        is_evicted = stop.requested or self._context.exchange.warned.exists()
        self._crew.order("close", patience=patience)
        self._child.close(patience)
        while not all(report.is_closed for report in self._reports()):
            if time.monotonic() - began > (CLOSING_SECONDS if stop.requested else 2 * SILENT_SECONDS):
                next(member for member in self._members if not member.report.is_closed).give_up()
                break
            time.sleep(POLL_SECONDS / 5)
        self._crew.log.flush()
        if is_evicted and not self.has_saved():
            return
        caches.refresh(self._context.working_folder)
        if self._failure and not is_evicted:
            stop.check()
            self._tell_failure(*self._failure)

    def _reports(self) -> list[Report]:
        return [member.report for member in self._members if not member.is_lost]

    def _tell_failure(self, member: Member | None, code: int) -> None:
        name, log = member.name if member else node.name(), self._crew.log
        text = f"The script failed first on node {name}, with exit code {code}, so it was stopped on all nodes."
        if self._first_85:
            text = f"The script exited 85 on one node, but not on {name}. All nodes must exit 85 together."
        self._context.journal.notice(text)
        if member:  # so that the log ends with the cause, and not with what the other nodes made of it
            lines = merging.Lines()
            last = (lines.take(member.tail) + lines.finish()).splitlines(keepends=True)[-LAST_LINES:]
            log.insert(f"\ngpuportal: {text} The end of {name}'s output:\n".encode() + b"".join(last))
            log.flush()
