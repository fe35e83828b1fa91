"""A worker's own threads: one keeps its accounts, one hears wakes, and in the oldest worker one does the chores."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path

from django.conf import settings
from django.db import close_old_connections, connection

from clusters import leases
from jobs import admission, hints
from jobs.quotas import overruns
from workers import periodic
from workers.holdings import Holdings
from workers.pacing import Every, Sparingly

logger = logging.getLogger(__name__)


class Manager:
    def __init__(self) -> None:
        self.pulse: Path | None = None
        self.holdings = Holdings()
        self.is_oldest = False
        self._name = f"{time.time_ns()}-{secrets.token_hex(4)}"
        self._stopping = threading.Event()
        # Apart from the chores, so that no lease runs out while one of them waits for a lock.
        self._threads = [
            threading.Thread(target=target, name=name, daemon=True)
            for name, target in (("manager", self._keep), ("chores", self._do_chores), ("wakes", self._listen))
        ]
        self._overruns, self._admission, self._stand_in = Every(), Sparingly(), periodic.StandIn()

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads[:2]:
            if thread.is_alive():
                thread.join(2.5)

    def wake(self, account_id: int) -> None:
        if loop := self.holdings.loops.get(account_id):
            loop.wake()

    def _listen(self) -> None:
        hints.hear_wakes(self.wake, self._stopping)

    def _keep(self) -> None:
        self._repeat(self._keep_accounts)
        self.holdings.drop_all()
        hints.check_out(self._name)
        connection.close()

    def _do_chores(self) -> None:
        self._repeat(self._chores)
        connection.close()

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                close_old_connections()
                work()
            except Exception:
                logger.exception("A round of the %s thread failed.", threading.current_thread().name)
            self._stopping.wait(settings.SCAN_SECONDS)

    def _keep_accounts(self) -> None:
        self.holdings.renew()
        # The database comes first: the others must keep no share for a worker that cannot take it.
        wanted = set(leases.wanted().values_list("pk", flat=True))
        # Without Redis each acts as if it were alone, which the leases and locks make safe.
        workers = hints.check_in(self._name)
        self.is_oldest = not workers or workers[0] == self._name
        self.holdings.balance(wanted, len(workers) or 1)
        if workers and self.pulse:
            self.pulse.touch()

    def _chores(self) -> None:
        if self.is_oldest:
            self._stand_in.tick()
            self._admission.run(admission.admit_due)
            if self._overruns.due(settings.QUOTA_SECONDS):
                overruns.withdraw_due()
