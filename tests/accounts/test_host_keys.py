"""Who confirms a host's key, and what a changed one stops."""

import random
import threading

import pytest

from clusters.models import Account, Cluster
from gpuportal.practice.processes import wait_until
from gpuportal.schedulers.ssh import SshTransport
from tests.login_node import PASSCODE, PASSWORD
from workers.loop import AccountLoop

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("site")]


def change(**fields):
    Cluster.objects.filter(name="site").update(**fields)


def fingerprint(node):
    return node.keygen("-l", "-f", "host_key").split()[1]


def with_a_changed_key(me, node):
    """A connected account that has work to do, and finds another key when it reconnects."""
    me.save("keyed", "key")
    node.authorize(me.public_key)
    if "Is this" in me.connect():
        me.trust()
    node.new_key("host_key")
    node.hang_up()
    me.account.cluster.pools.create(name="gpu", partition="gpu")
    job = me.person.submit(cluster="site")
    me.wait_for("has changed")
    return job


def test_each_user_confirms_for_themselves_before_anything_is_sent(me, visit, bob, node):
    change(host_key="")
    before = len(node.log)
    me.save("duo")
    me.start_worker()
    me.idle()
    assert "Connection from" not in node.log[before:]

    assert "Is this 127.0.0.1?" in me.connect()
    assert me.fingerprint == fingerprint(node)
    assert "duo" not in node.log[before:]
    assert "nothing was pinned" in me.press("trust", fingerprint="SHA256:another")
    assert "Password:" in me.trust()

    other = visit(bob)
    other.save("duo")
    assert "Is this 127.0.0.1?" in other.connect()
    assert Cluster.objects.get(name="site").host_key == ""


def test_a_changed_key_stops_everything_until_its_owner_accepts_it(me, node):
    change(host_key="")
    job = with_a_changed_key(me, node)
    assert "See the host key" in me.person.page(job.get_absolute_url())
    assert me.fingerprint == fingerprint(node)
    connections, logins = node.connections, node.log.count("Accepted publickey")
    me.idle()
    me.start_worker()
    me.idle()
    assert "tick the box" in me.press("trust", fingerprint=me.fingerprint)
    assert node.connections == connections
    assert "has changed" in me.connect()
    assert node.log.count("Accepted publickey") == logins

    assert "Logged in as keyed" in me.trust(checked="on")


def test_a_changed_key_is_never_told_of_without_the_key_to_look_at(me, node, monkeypatch):
    told, report, start_transfers = [], AccountLoop._report, AccountLoop._start_transfers
    refused = threading.Event()

    def open_late(transport, seconds):
        """Each login is refused only once a round has found nothing in its way."""
        refused.wait(30)
        return open_(transport, seconds)

    def start_slowly(loop, link):
        if "submit" in loop._side:
            refused.set()
            wait_until(lambda: "submit" not in loop._side, 30, "the refusal")
        start_transfers(loop, link)

    open_ = SshTransport._open
    me.save("keyed", "key")
    node.authorize(me.public_key)
    me.connect()
    me.stop_worker()
    node.new_key("host_key")
    me.account.cluster.pools.create(name="gpu", partition="gpu")
    me.person.submit(cluster="site")
    monkeypatch.setattr(SshTransport, "_open", open_late)
    monkeypatch.setattr(AccountLoop, "_start_transfers", start_slowly)
    monkeypatch.setattr(AccountLoop, "_report", lambda *given: (told.append(given[-1]), report(*given)))
    me.start_worker()

    wait_until(lambda: me.account.shown_key, 30, "the key to be shown")
    assert refused.is_set() and told == [""]


@pytest.mark.full
def test_only_staff_replace_a_key_that_staff_pinned(me, visit, staff, node):
    with_a_changed_key(me, node)
    assert "only they can accept" in me.press("trust", fingerprint=me.fingerprint, checked="on")
    assert Cluster.objects.get(name="site").host_key == node.host_key
    assert fingerprint(node) in staff.page("/admin/clusters/cluster/")

    admin = visit(staff)
    admin.save("plain")
    assert "Accept the new key for all users" in admin.connect()
    assert "Password:" in admin.trust(checked="on")
    assert "has changed" not in me.connect() and me.results["Login"] == "good"


@pytest.mark.full
def test_a_shared_account_waits_for_staff_to_confirm(visit, staff, cluster, node):
    change(host_key="")
    node.authorize(node.new_key("shared"))
    cluster.pools.create(name="gpu", partition="gpu")
    Account.objects.create(cluster=cluster, username="keyed", key_file=node.folder / "shared")
    admin, connections = visit(staff, "shared"), node.connections
    admin.start_worker()
    admin.wait_for("not been confirmed")
    admin.idle()
    assert node.connections == connections
    admin.connect()
    assert "Logged in as keyed" in admin.trust()


@pytest.mark.full
def test_a_jump_host_has_its_own_key_name_and_questions(me, node):
    change(host_key="", jump_host="127.0.0.1", jump_port=node.port)
    me.save("plain", jump_username="duo")
    assert "Is this the jump host" in me.connect()
    me.trust()
    me.answer(PASSWORD)
    assert "Is this 127.0.0.1?" in me.answer(PASSCODE)

    node.renew_passcode()
    assert "asks <code>duo</code>" in me.trust()
    me.answer(PASSWORD)
    assert "asks <code>plain</code>" in me.answer(PASSCODE)
    assert "Logged in as plain, through 127.0.0.1" in me.answer(PASSWORD)

    # More than a channel's window, so that the tunnel has to wait for room.
    data, back, transport = random.Random(1).randbytes(8 << 20), bytearray(), me.loop._link.transport
    transport.upload("cat > large", [data], len(data))
    transport.download("cat large && rm large", back.extend, len(data))
    assert back == data


@pytest.mark.full
def test_a_jump_host_is_named_when_it_is_at_fault(me, node):
    change(port=1, jump_host="127.0.0.1", jump_port=node.port, jump_host_key=node.host_key)
    me.save("keyed", "key")
    node.authorize(me.public_key)
    assert "took the login, but could not reach 127.0.0.1:1" in me.connect()
    node.new_key("host_key")
    assert "has changed" in me.connect() and me.account.shown_key.is_jump
