"""The first node's view of the other nodes of its start: it sends them orders, and hears what their scripts do."""

from __future__ import annotations

import contextlib
import threading
import time
from dataclasses import dataclass
from typing import Any

from . import group, meeting
from .context import Context
from .group import Group
from .meeting import Guest, Seat
from .merging import MergedLog
from .stop import NODE, SIGNAL
from .wire import Link

PULSE_SECONDS, SILENT_SECONDS = 2.0, 60.0
PARTING_SECONDS = 2.0


@dataclass(frozen=True)
class Report:
    """On one node's run of the script, with the answers of its `Child`."""

    exit_code: int | None = None
    is_over: bool = False
    has_saved: bool = False
    may_be_saving: bool = True
    was_killed_from_outside: bool = False
    is_closed: bool = False


class Member:
    def __init__(self, guest: Guest, context: Context, log: MergedLog) -> None:
        self.name = guest.name
        self.gpus = guest.gpus
        self.report = Report()
        self.tail = b""  # the end of its output, once the script is closed
        self.is_lost = self._is_dismissed = False
        self._link = guest.link
        self._context = context
        self._log = log
        keep_alive(self._link)
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()

    def order(self, word: str, **fields: Any) -> None:
        self._is_dismissed = word == "leave"
        try:
            self._link.send({"order": word, **fields})
        except OSError:
            self._link.close()

    def _listen(self) -> None:
        try:
            while True:
                self._hear(self._link.receive())
        except (OSError, ValueError):
            if not self._is_dismissed and self.report.exit_code != 0:
                self.give_up()
            self.is_lost = True

    def give_up(self) -> None:
        if not self._context.stop.requested:
            self._context.journal.notice(f"Node {self.name} was lost, so the start ends on all nodes.")
            self._context.stop.request(NODE)

    def _hear(self, message: dict[str, Any]) -> None:
        if "lines" in message:
            self._log.add(self.name, message["lines"].encode("latin-1"))
        if "event" in message:
            with contextlib.suppress(OSError):
                self._context.exchange.send(**message["event"])
        if "sample" in message:
            self._context.journal.sample(message["sample"])
        if "signalled" in message:
            self._context.stop.request(SIGNAL)
        if "tail" in message:
            self.tail = message["tail"].encode("latin-1")
        if "report" in message:
            self.report = Report(**message["report"])


class Crew:
    """In a start on one node, it has no members."""

    def __init__(self, context: Context, seat: Seat | None) -> None:
        self.members: list[Member] = []
        self.log = MergedLog(context.log)
        self._group: Group | None = None
        self._context = context
        self._seat = seat

    def gather(self) -> str | None:
        """Return why the nodes could not meet, if so."""
        context, seat = self._context, self._seat
        if seat:
            try:
                self._group, guests = context.stop.during(lambda: meeting.host(seat))
            except meeting.Unmet as error:
                return str(error)
            except ConnectionError:
                context.stop.request(NODE)
                context.stop.check()
            self.members = [Member(guest, context, self.log) for guest in guests]
        elif context.spec.nodes > 1:
            self._group = Group.alone(context.spec.nodes)
        return None

    def prepare(self, environment: dict[str, str]) -> None:
        """Tell this node's script and its hook about the other nodes."""
        if self._group:
            self._group.write(self._context.exchange.root)
            self._group.add_variables(environment)
        else:
            group.add_variables_of_one_node(self._context.spec, environment)

    def order(self, word: str, **fields: Any) -> None:
        for member in self.members:
            member.order(word, **fields)

    def dismiss(self) -> None:
        self.order("leave")
        deadline = time.monotonic() + PARTING_SECONDS
        for member in self.members:
            member.listener.join(max(0, deadline - time.monotonic()))


def keep_alive(link: Link) -> None:
    """A node that has lost its power or its network closes no connection, so silence counts as the end."""

    def pulse() -> None:
        with contextlib.suppress(OSError):
            while True:
                link.send({})
                time.sleep(PULSE_SECONDS)

    link.wait_at_most(SILENT_SECONDS)
    threading.Thread(target=pulse, daemon=True).start()
