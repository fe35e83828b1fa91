"""An account's loop, running against the real sshd."""

import paramiko
import pytest

from clusters import leases
from clusters.models import Account, Cluster
from gpuportal.practice.processes import wait_until
from gpuportal.schedulers.errors import NoRoom
from jobs.models import Job
from portal.server import practice as rows
from tests.stack.harness import free_port
from workers.loop import AccountLoop

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def loop(practice, registered, settings):
    settings.SCAN_SECONDS = settings.RETRY_SECONDS = 0.05
    rows.register(practice.access)
    loop = AccountLoop(leases.acquire(Account.objects.get(cluster__name="practice-slurm").pk))
    yield loop
    loop.stop()
    loop.join()
    wait_until(lambda: not loop._side, 60, "the side threads")


def problem():
    return Account.objects.get(cluster__name="practice-slurm").problem


@pytest.mark.parametrize("fault", ["port", "host key", "key file"])
def test_a_cluster_out_of_reach_is_shown_and_costs_no_job(loop, practice, alice, fault):
    if fault == "port":
        Cluster.objects.update(port=free_port())
    elif fault == "host key":
        other = paramiko.Ed25519Key.from_private_key_file(str(practice.access.key_file))
        Cluster.objects.update(host_key=f"ssh-ed25519 {other.get_base64()}")
    else:
        Account.objects.update(key_file="~nobody-here/key")
    job = alice.submit(cluster="practice-slurm", gpus=0)
    loop.start()
    wait_until(problem, 30, "the problem to show")
    assert "No contact with practice-slurm" in alice.page(job.get_absolute_url())
    assert Job.objects.get().state == "submitting"
    assert bool(loop._link.refusal) == (fault != "port")  # a refused login is not repeated

    rows.register(practice.access)
    wait_until(lambda: Job.objects.get().state == "syncing" and not problem(), 60, "the job to run")


def test_a_full_disk_on_the_cluster_is_shown_and_only_delays_a_job(loop, alice, monkeypatch):
    def full(*_):
        raise NoRoom("tar: Disk quota exceeded")

    job = alice.submit(cluster="practice-slurm", gpus=0)
    with monkeypatch.context() as patch:
        patch.setattr("gpuportal.schedulers.base.Scheduler.stage", full)
        loop.start()
        wait_until(problem, 30, "the problem to show")
        assert "quota on practice-slurm is full" in alice.page(job.get_absolute_url())
    wait_until(lambda: Job.objects.get().state == "syncing" and not problem(), 60, "the job to run")


def test_a_loop_ends_when_its_lease_is_lost(loop, alice):
    leases.revoke_all()
    job = alice.submit(cluster="practice-slurm")
    loop.start()
    wait_until(lambda: not loop.is_alive(), 30, "the loop to end")
    assert not job.submissions.get().attempted


def test_a_new_pool_is_counted_at_once(loop):
    Cluster.objects.update(sample_seconds=3600)
    cluster = Cluster.objects.get(name="practice-slurm")
    loop.start()
    wait_until(cluster.pools.get(name="preempt").samples.exists, 30, "the first count")
    pool = cluster.pools.create(name="again", partition="normal")
    wait_until(pool.samples.exists, 30, "the new pool's count")
    assert pool.samples.first().gpus == 4


def test_partitions_are_read_as_pools_and_then_counted(loop, alice):
    cluster = Cluster.objects.get(name="practice-slurm")
    cluster.pools.all().delete()
    Cluster.objects.filter(pk=cluster.pk).update(reads_pools=True)
    loop.start()
    wait_until(lambda: cluster.pools.filter(samples__gpus=4).distinct().count() == 2, 30, "the pools")
    (listed,) = [each for each in alice.get("clusters").json() if each["name"] == "practice-slurm"]
    assert [pool["name"] for pool in listed["pools"]] == ["normal", "preempt"]
    assert listed["offers"]["gpu_models"] == ["pretend_a100"]
