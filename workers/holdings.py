"""The accounts that one worker has. It takes free ones up to an even share, and lets go of what it has beyond that.

While an account is free, some live worker is below its share, so none is left over.
"""

import contextlib
import math

from django.conf import settings

from clusters import leases
from clusters.models import Account, Checkup, Cluster
from workers.loop import AccountLoop
from workers.pacing import Every

MOST_IN_A_SCAN = 20  # a new loop logs in, and opens several database connections at once


class Holdings:
    def __init__(self) -> None:
        self.loops: dict[int, AccountLoop] = {}
        self._renewal = Every()

    def renew(self) -> None:
        if self._renewal.due(settings.LEASE_SECONDS / 3):
            for loop in list(self.loops.values()):
                if not (loop.is_alive() and loop.lease.renew()):
                    self._drop(loop)
            # No loop runs for these, so none would say why their jobs stand still.
            silent = Account.objects.filter(cluster__in=Cluster.barred()).exclude(problem=Cluster.BARRED)
            if silent.exists():
                silent.update(problem=Cluster.BARRED)

    def balance(self, wanted: set[int], workers: int) -> None:
        share = math.ceil(len(wanted) / workers)
        for account_id, loop in list(self.loops.items()):
            if account_id not in wanted or self._count(wanted) > share:
                self._let_go(loop)
        room = min(share - self._count(wanted), MOST_IN_A_SCAN)
        for account_id in leases.unleased().values_list("pk", flat=True) if room > 0 else ():
            if room and account_id in wanted and account_id not in self.loops and (lease := leases.acquire(account_id)):
                self.loops[account_id] = AccountLoop(lease)
                self.loops[account_id].start()
                room -= 1

    def drop_all(self) -> None:
        for loop in list(self.loops.values()):
            self._drop(loop)

    def _count(self, wanted: set[int]) -> int:
        return len(wanted.intersection(self.loops))

    def _let_go(self, loop: AccountLoop) -> None:
        """Unless that would cost anything. Under the lease's lock, neither a submit nor a login can begin meanwhile."""
        if _is_tied(loop):  # the usual answer, which then takes no lock
            return
        with contextlib.suppress(leases.LeaseLost), loop.lease.held():
            if not _is_tied(loop):
                self._drop(loop)

    def _drop(self, loop: AccountLoop) -> None:
        self.loops.pop(loop.lease.account_id).stop()
        loop.lease.release()


def _is_tied(loop: AccountLoop) -> bool:
    if loop.is_busy:
        return True
    account = Account.objects.select_related("checkup").filter(pk=loop.lease.account_id).first()
    checkup: Checkup | None = getattr(account, "checkup", None)
    took_a_person = account and account.attended and account.state == Account.State.CONNECTED
    return bool(took_a_person or (checkup and checkup.is_under_way))
