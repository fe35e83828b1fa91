import pytest
from django.utils import timezone

from clusters import leases
from clusters.models import Account


def test_one_worker_at_a_time(registered):
    account = Account.objects.first()
    lease = leases.acquire(account.pk)
    assert leases.acquire(account.pk) is None
    assert lease.renew()
    lease.release()
    assert leases.acquire(account.pk)


def test_a_worker_that_was_replaced_can_do_nothing(registered):
    account = Account.objects.first()
    old = leases.acquire(account.pk)
    Account.objects.update(lease_until=timezone.now())
    new = leases.acquire(account.pk)
    assert not old.renew()
    old.release()
    with pytest.raises(leases.LeaseLost), old.held():
        pass
    assert new.renew()
