"""Who may work on an account. A worker that has lost its lease can write nothing."""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from clusters.models import Account, Checkup, Cluster


class LeaseLost(Exception):
    pass


@dataclass(frozen=True)
class Lease:
    account_id: int
    token: str

    def renew(self) -> bool:
        return bool(self._account().update(lease_until=_expiry()))

    def release(self) -> None:
        self._account().update(lease_token="", lease_until=None)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """A transaction during which the lease cannot pass to another worker."""
        with transaction.atomic():
            # A plain FOR UPDATE would also block, and could deadlock with, inserts of rows that refer to the account.
            if not self._account().select_for_update(no_key=True).values_list("pk"):
                raise LeaseLost
            yield

    def _account(self) -> QuerySet[Account]:
        return Account.objects.filter(pk=self.account_id, lease_token=self.token)


def wanted() -> QuerySet[Account]:
    """Those that need a worker. Each takes a thread and a database connection, so the others get none."""
    lately = timezone.now() - timedelta(seconds=settings.ANSWER_SECONDS)
    is_asked = Q(checkup__stage=Checkup.Stage.ASKED, checkup__asked__gte=lately)
    is_begun = Q(checkup__stage__in=(Checkup.Stage.LOGIN, Checkup.Stage.TESTS))
    accounts = Account.objects.filter(Q(state=Account.State.CONNECTED) | is_asked | is_begun)
    return accounts.exclude(state=Account.State.REMOVED).exclude(cluster__in=Cluster.barred())


def unleased() -> QuerySet[Account]:
    free = Account.objects.filter(Q(lease_until=None) | Q(lease_until__lt=timezone.now()))
    return free.exclude(state=Account.State.REMOVED)


def acquire(account_id: int) -> Lease | None:
    token = secrets.token_hex(16)
    with transaction.atomic():
        # A worker that froze in the middle of a write keeps that row locked, and must not hold up this one too.
        free = unleased().filter(pk=account_id)
        is_ours = free.select_for_update(no_key=True, skip_locked=True).values_list("pk")
        taken = is_ours and free.update(lease_token=token, lease_until=_expiry())
    return Lease(account_id, token) if taken else None


def revoke_all() -> None:
    Account.objects.update(lease_token="", lease_until=None)


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
