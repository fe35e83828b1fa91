"""What becomes of an account and its jobs when its connection ends."""

import pytest

from clusters.models import Account, Cluster
from gpuportal.practice.processes import wait_until
from jobs.models import Job
from jobs.models.notifications import AllowedHost, Delivery
from jobs.notifications import destinations, news
from tests.login_node import PASSCODE, PASSWORD
from tests.people import upload

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("site")]
WAITS_FOR_GATE = """
import os, time
print("started", flush=True)
while not os.path.exists({gate!r}):
    time.sleep(0.1)
open({gate!r} + ".passed", "w").close()
"""


@pytest.fixture
def behind_jump(site, practice, node):
    """The practice login node, behind one that asks questions."""
    access = practice.access
    site.jump_host, site.jump_port, site.jump_host_key = site.host, site.port, site.host_key
    site.port, site.host_key = access.port, access.host_key
    site.save()
    site.environments.update(python=access.python)
    (authorized,) = access.key_file.parent.glob("*/etc/authorized_keys")
    before = authorized.read_text()

    def sign_in(me):
        if not Account.objects.filter(cluster=site).exclude(state="removed").exists():
            me.save(access.username, "key", jump_username="duo", work_root=access.work_root)
            authorized.write_text(f"{before}{me.public_key}\n")
        node.renew_passcode()
        me.connect()
        me.answer(PASSWORD)
        return me.answer(PASSCODE)

    yield sign_in
    authorized.write_text(before)


@pytest.mark.parametrize(("scheduler", "version"), [("slurm", "Slurm 22.05.8"), ("htcondor", "HTCondor 23.9.6")])
@pytest.mark.full
def test_a_check_tests_everything_over_the_one_connection(me, behind_jump, node, scheduler, version):
    Cluster.objects.filter(name="site").update(scheduler=scheduler)
    assert version in behind_jump(me)
    assert list(me.results) == ["Login", "Scheduler", "Version", "Folder", "Free space", "Python"]
    assert {grade for test, grade in me.results.items() if test != "Free space"} == {"good"}
    assert "GB free" in me.page

    connections = node.connections
    Cluster.objects.filter(name="site").update(setup="PATH=/usr/bin:/bin\r\n")
    me.account.cluster.environments.update(python="/no/python")
    Account.objects.filter(pk=me.account.pk).update(work_root="/usr/jobs")
    assert "Could not write in /usr/jobs" in me.connect()
    assert [me.results[test] for test in ("Login", "Scheduler", "Python")] == ["good", "bad", "doubtful"]
    assert node.connections == connections


@pytest.mark.parametrize("ending", ["drop", "remove"])
@pytest.mark.full
def test_a_job_runs_on_while_its_owner_is_signed_out(me, behind_jump, site, practice, node, ending):
    site.pools.create(name="normal", partition="normal")
    behind_jump(me)
    gate = f"{practice.access.work_root}/gate-{ending}"
    job = me.person.submit(cluster="site", gpus=0, script=upload(content=WAITS_FOR_GATE.format(gate=gate)))
    wait_until(lambda: Job.objects.get().state == "running", 60, "the job to run")
    assert "still under way as" in me.save("another", "key")

    if ending == "drop":
        AllowedHost.objects.create(host="hooks.example.invalid")  # no worker here sends
        destinations.add(me.person.user.pk, "slack", "https://hooks.example.invalid/x", topics=["sign_in"])
        node.hang_up()
        me.wait_for("does not try by itself")
        news.tell_sign_ins()  # as a worker's scan does
        assert Delivery.objects.get().message["path"] == me.url
        for path in (job.get_absolute_url(), "/jobs/new", "/clusters"):
            assert "Sign in again" in me.person.page(path), path
    else:
        me.press("remove")
        me.loop.join(30)
        assert me.account.private_key == "" and "This account was removed" in me.person.page(job.get_absolute_url())
    connections = node.connections
    (data,) = practice.access.key_file.parent.glob("*/data")
    (data / "jobs" / f"gate-{ending}").touch()
    wait_until((data / "jobs" / f"gate-{ending}.passed").exists, 60, "the job to go on")
    assert (Job.objects.get().state, node.connections) == ("running", connections)

    behind_jump(me)
    wait_until(lambda: Job.objects.get().state == "syncing" and not me.account.problem, 60, "the job's end")
    assert Job.objects.get().outcome == "succeeded"


def test_a_new_worker_rings_no_phone(me, node, site):
    me.save("push", "key")
    node.authorize(me.public_key)
    node.tap("approve")
    me.connect()
    site.pools.create(name="gpu", partition="gpu")  # which a worker would like to count
    connections = node.connections
    me.start_worker()
    me.wait_for("does not try by itself")
    me.idle()
    assert (me.account.state, node.pushes, node.connections) == ("dropped", 1, connections)


@pytest.mark.full
def test_a_key_that_turns_out_to_need_a_second_factor_is_tried_once(me, node, site):
    node.authorize(node.new_key("staffs"))
    site.pools.create(name="gpu", partition="gpu")
    site.accounts.create(owner=me.person.user, username="push", key_file=node.folder / "staffs")
    connections = node.connections
    me.start_worker()
    me.wait_for("wants a password or a second factor")
    me.idle()
    assert (node.pushes, node.connections) == (0, connections + 1)


@pytest.mark.full
def test_a_key_reconnects_by_itself_until_it_is_disconnected(me, node, site):
    me.save("keyed", "key")
    node.authorize(me.public_key)
    me.connect()
    logins = node.log.count("Accepted publickey")
    node.hang_up()
    site.pools.create(name="gpu", partition="gpu")
    wait_until(lambda: node.log.count("Accepted publickey") > logins, 30, "a new login")

    me.press("disconnect")
    wait_until(lambda: not node.has_sessions, 30, "the connection to end")
    me.idle()
    assert not node.has_sessions and "is disconnected" in me.account.problem
