"""How workers share the accounts. The loops are real, but their clusters are out of service and never contacted."""

import contextlib
import threading

import pytest
from django.db import connection
from django.utils import timezone

from clusters import actions, leases
from clusters.models import Account, Cluster
from gpuportal.practice import tools
from gpuportal.practice.processes import wait_until
from gpuportal.practice.redis import Redis
from jobs import hints
from workers import periodic
from workers.holdings import Holdings
from workers.loop import AccountLoop
from workers.manager import Manager

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def accounts(home):
    clusters = [Cluster.objects.create(name=f"site{n}", scheduler="slurm", unavailable="Off.") for n in range(6)]
    yield [cluster.accounts.create() for cluster in clusters]
    for loop in [thread for thread in threading.enumerate() if isinstance(thread, AccountLoop)]:
        loop.stop()
        loop.join()


@pytest.fixture
def redis(settings, tmp_path):
    server = Redis(tmp_path, tools.install_redis(print))
    server.start()
    settings.REDIS_URL = f"unix://{server.socket}"
    yield server
    server.stop()


@pytest.fixture
def start(accounts, redis, settings):
    settings.SCAN_SECONDS = 0.05
    with contextlib.ExitStack() as cleanup:

        def start():
            manager = Manager()
            manager.start()
            cleanup.callback(manager.stop)
            return manager

        yield start


def balance(*workers):
    for worker in workers * 2:
        worker.balance({*leases.wanted().values_list("pk", flat=True)}, len(workers))
    return [len(worker.loops) for worker in workers]


def wait_for(managers, counts):
    wait_until(lambda: [len(each.holdings.loops) for each in managers] == counts, 30, f"shares of {counts}")


def test_shares_follow_the_workers_that_come_and_go(accounts):
    first, second, third = Holdings(), Holdings(), Holdings()
    assert balance(first) == [6]
    assert balance(first, second) == [3, 3]
    assert balance(first, second, third) == [2, 2, 2]
    first.drop_all()
    assert balance(second, third) == [3, 3]
    assert {*second.loops, *third.loops} == {account.pk for account in accounts}


def test_no_sign_in_or_transfer_is_broken_off_for_balance(accounts):
    first, second, done = Holdings(), Holdings(), threading.Event()
    balance(first)
    ids = [account.pk for account in accounts]
    Account.objects.filter(pk__in=ids[:3]).update(attended=True)
    actions.connect(accounts[3])
    first.loops[ids[4]]._aside("fetch-1", lambda: done.wait(60))
    assert (balance(first, second), [*second.loops]) == ([5, 1], ids[5:])

    done.set()
    actions.cancel(accounts[3])
    wait_until(lambda: balance(first, second) == [3, 3], 30, "the two to move")
    assert sorted(first.loops) == ids[:3]


def test_an_account_that_is_not_connected_has_a_loop_only_while_someone_signs_in(accounts):
    worker = Holdings()
    balance(worker)
    actions.disconnect(accounts[0])
    assert balance(worker) == [5]
    actions.connect(accounts[0])
    assert balance(worker) == [6]


def test_a_worker_that_slept_through_its_leases_lets_go_and_writes_nothing(accounts, settings):
    frozen, other = Holdings(), Holdings()
    balance(frozen)
    stale = [*frozen.loops.values()]
    Account.objects.update(lease_until=timezone.now())
    assert balance(other) == [6]
    taken = [*Account.objects.values_list("lease_token", "lease_until")]
    frozen.renew()
    assert balance(frozen) == [0]
    for loop in stale:
        loop.join(30)
        with pytest.raises(leases.LeaseLost):
            loop._report(accounts[0], "stale")
    assert [*Account.objects.values_list("lease_token", "lease_until")] == taken


def test_a_worker_frozen_in_a_write_holds_up_only_that_account(accounts):
    """SQLite has one lock for all, so there the other waits for the write to end."""
    lease, inside, thaw = leases.acquire(accounts[0].pk), threading.Event(), threading.Event()
    Account.objects.update(lease_until=timezone.now())

    def write():
        with contextlib.closing(connection), lease.held():
            inside.set()
            thaw.wait(60)

    writer = threading.Thread(target=write)
    writer.start()
    assert inside.wait(30)
    if not (has_row_locks := connection.vendor == "postgresql"):
        thaw.set()
    try:
        assert balance(Holdings()) == [5 if has_row_locks else 6]
    finally:
        thaw.set()
        writer.join()


@pytest.mark.slow
def test_each_wake_reaches_the_holder_also_after_redis_is_lost(start, redis, accounts, monkeypatch):
    managers, woken = [start(), start()], set()
    wait_for(managers, [3, 3])
    redis.stop()
    wait_until(lambda: all(manager.is_oldest for manager in managers), 30, "each to act alone")
    redis.start()
    wait_until(lambda: [manager.is_oldest for manager in managers] == [True, False], 30, "them to meet")
    client = hints._redis(f"unix://{redis.socket}")
    wait_until(lambda: client.pubsub_numsub("gpuportal:wakes")[0][1] == 2, 30, "both to listen")
    with monkeypatch.context() as patch:
        patch.setattr(AccountLoop, "wake", lambda loop: woken.add(loop.lease.account_id))
        for account in accounts:
            hints.wake(account.pk)
        wait_until(lambda: len(woken) == 6, 30, "the wakes")

    managers[0].stop()
    wait_for(managers, [0, 6])
    assert managers[1].is_oldest


@pytest.mark.slow
def test_a_worker_sends_the_periodic_tasks_only_while_there_is_no_beat(redis, monkeypatch):
    sent, stand_in = [], periodic.StandIn()
    monkeypatch.setattr(hints, "send", sent.append)
    hints.note_beat()
    stand_in.tick()
    assert sent == []
    redis.stop()
    stand_in.tick()
    assert sent == ["workers.sweep"]
