"""Without accounting, the batch script's note tells how a job ended once squeue has forgotten it."""

import pytest

from gpuportal.schedulers.values import Cause, Phase
from tests.schedulers.conftest import TRAINER, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("site", ["slurm-ssh"], indirect=True)]


def forgotten(site, handle):
    return site.with_setup("squeue() { :; }").query([handle])[handle.token]


def causes(site, handle, seconds=45):
    """By the queue, and by the note."""
    return site.wait(handle, Phase.ENDED, seconds).cause, forgotten(site, handle).cause


def running(site, requeue=True, **changes):
    handle = site.submit(site.stage(TRAINER, **changes))
    site.wait_for_log(handle, 1, "from 0")
    if not requeue:
        site.sh(f"scontrol update JobId={handle.id} Requeue=0")
    return handle


@pytest.mark.full
def test_an_exit_and_too_much_memory(site):
    failed = site.submit(site.stage("raise SystemExit(3)"))
    greedy = site.submit(site.stage("import time\nballast = b'1' * (200 << 20)\ntime.sleep(300)", memory_mb=100))

    assert causes(site, failed) == (Cause.EXITED, Cause.EXITED)
    assert forgotten(site, failed).exit_code == 1
    assert causes(site, greedy) == (Cause.MEMORY, Cause.MEMORY)


def test_a_job_cancelled_on_the_cluster_is_never_taken_for_evicted(site):
    plain, unrequeued, requeued = running(site), running(site, requeue=False), running(site)
    assert forgotten(site, plain).phase is Phase.MISSING

    site.sh(f"scancel {plain.id} {unrequeued.id}; scancel --signal=TERM {requeued.id}")
    site.wait(requeued, Phase.QUEUED)
    site.sh(f"scancel {requeued.id}")

    for handle in (plain, unrequeued, requeued):
        assert causes(site, handle) == (Cause.CANCELLED, Cause.CANCELLED)


@pytest.mark.full
def test_an_interrupt_ends_a_job_that_cannot_be_requeued(site):
    warned, killed = running(site, requeue=False), running(site, requeue=False)

    site.scheduler.interrupt(warned, hard=False)
    site.scheduler.interrupt(killed, hard=True)

    assert causes(site, warned) == causes(site, killed) == (Cause.EVICTED, Cause.EVICTED)
    assert site.events(warned, 1)[-1] == "interrupted"


@pytest.mark.full
@pytest.mark.parametrize(
    "setup", ["", "trap '' TERM; mkdir -p starts/0001; echo from 0 > starts/0001/log-0.txt; sleep 300"]
)
def test_a_preemption_without_a_requeue(site, setup):
    victim = running(site, requeue=False, gpus=2, partitions=("preempt",), setup=setup)
    running(site, gpus=2)

    site.wait(site.submit(site.stage(TRAINER)), Phase.RUNNING, 90)

    assert causes(site, victim) == (Cause.EVICTED, Cause.EVICTED)


@pytest.mark.full
@pytest.mark.parametrize("requeue", [True, False])
def test_a_lost_node(site, requeue):
    handle = running(site, requeue)
    node = site.status(handle).node

    site.sh(f"scontrol update NodeName={node} State=DOWN Reason=test")
    try:
        if requeue:
            site.wait_for_log(handle, 2, "from 0")
        else:
            assert site.wait(handle, Phase.ENDED).cause is Cause.EVICTED
            assert wait_for(lambda: forgotten(site, handle).cause) is Cause.EVICTED
    finally:
        site.transport.run(f"scontrol update NodeName={node} State=RESUME")  # it may have come back by itself


@pytest.mark.full
def test_a_time_limit_that_the_runner_overran(site):
    handle = site.submit(site.stage(setup="sleep 300", minutes=1))

    assert causes(site, handle, 180) == (Cause.TIME, Cause.TIME)
