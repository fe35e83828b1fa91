"""A job goes on after its time limit or a kill, unless it has been withdrawn."""

import json
from pathlib import Path

import pytest

from gpuportal.schedulers.values import Cause, Phase
from tests.schedulers.conftest import TRAINER, wait_for

pytestmark = pytest.mark.slow

both = pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)
htcondor = pytest.mark.parametrize("site", ["htcondor-ssh"], indirect=True)
slurm = pytest.mark.parametrize("site", ["slurm-ssh"], indirect=True)

TELLS_LIMIT = "echo ${GPUPORTAL_SECONDS:-0} $(($(date +%s) - ${GPUPORTAL_BEGAN:-0})) >> $JOB_FOLDER/limits\n"
ONCE = "if mkdir $JOB_FOLDER/once; then {}; fi"
REFUSES_REQUEUES = """
sbatch() { case $* in *--no-requeue*) command sbatch "$@" ;; *) echo 'error: not allowed here' >&2; false; esac; }
"""


def limits(site, handle):
    return [tuple(map(int, line.split())) for line in site.text(handle, "limits").splitlines()]


def edit(site, request, script):
    site.sh(f"sed -i '{script}' {request.folder}/{site.scheduler.submit_name}")


def hasten(site, handle):
    """End the wait that Slurm gives a requeued job."""
    if site.kind == "slurm":
        wait_for(lambda: site.sh(f"squeue -h -j {handle.id} -O State,RestartCnt").split() == ["PENDING", "1"])
        site.sh(f"sleep 1; scontrol update JobId={handle.id} StartTime=now || :")


@htcondor
def test_the_limit_comes_from_the_job_ad_and_exit_85_resets_only_the_execute_duration(site):
    setup = TELLS_LIMIT + ONCE.format("sleep 2; exit 85") + "\nexit 0"
    none, execute, whole = requests = [site.stage(setup=setup, minutes=minutes) for minutes in (None, None, 10)]
    edit(site, execute, "1i +AllowedExecuteDuration = 12 * 60")
    edit(site, whole, "1i allowed_job_duration = 300")

    none, execute, whole = handles = site.scheduler.submit(requests)

    assert [site.wait(handle, Phase.ENDED).exit_code for handle in handles] == [0] * 3
    assert [seconds for seconds, _ in limits(site, none)] == [0, 0]
    assert [seconds for seconds, _ in limits(site, execute)] == [720, 720]
    (first, age), (second, _) = limits(site, whole)
    assert 200 < second <= first - 2 <= 298
    assert 0 <= age < 45


@slurm
def test_the_limit_may_be_the_partitions(site):
    handles = [site.submit(site.stage(setup=TELLS_LIMIT + "exit 0", minutes=minutes)) for minutes in (None, 9)]

    for handle, limit in zip(handles, (48 * 3600, 540), strict=True):
        site.wait(handle, Phase.ENDED)
        ((seconds, age),) = limits(site, handle)
        assert limit - 45 < seconds <= limit
        assert 0 <= age < 45


@both
def test_a_job_that_is_out_of_time_or_killed_goes_on_by_itself(site):
    handles = [site.submit(site.stage(setup=ONCE.format(end))) for end in ("exit 76", "kill -KILL $$")]
    assert site.status(handles[0]).requeues is not False

    for handle in handles:
        hasten(site, handle)

    assert [site.wait(handle, Phase.ENDED).exit_code for handle in handles] == [0, 0]


@pytest.mark.full
@both
def test_the_runner_saves_before_the_real_limit(site):
    handle = site.submit(site.stage(TRAINER, minutes=1))
    site.allow(handle, 3)

    wait_for(lambda: site.text(handle, "starts/0002/log-0.txt") == "from 3\n", 150)

    last = json.loads(site.text(handle, "starts/0001/journal-0.jsonl").splitlines()[-1])
    assert (last["event"], last["cause"]) == ("interrupted", "time")


@slurm
def test_where_requeues_are_refused_a_job_is_submitted_and_ends_with_its_cause(site):
    site.scheduler = site.with_setup(REFUSES_REQUEUES)
    ends = ("exit 76", "exit 75", "kill -KILL $$")

    handles = site.scheduler.submit([site.stage(setup=end) for end in ends])

    statuses = [site.wait(handle, Phase.ENDED) for handle in handles]
    assert [status.cause for status in statuses] == [Cause.TIME, Cause.EVICTED, Cause.EVICTED]
    assert [status.requeues for status in statuses] == [False] * 3


@both
def test_a_withdrawn_job_saves_and_never_starts_again(site):
    running, queued = site.submit(site.stage(TRAINER)), site.submit(site.stage_stuck())
    site.allow(running, 3)
    site.wait_for_log(running, 1, "epoch 3")

    assert [site.withdraw(handle).cause for handle in (running, queued)] == [Cause.CANCELLED] * 2

    assert site.names(running, "checkpoints") == ["000002-0001", "000003-0001"]
    assert (site.names(running, "starts"), site.events(running, 1)[-1]) == (["0001"], "interrupted")
    site.scheduler.withdraw([running, queued])
    site.scheduler.cancel([running, queued])


@pytest.mark.full
@slurm
def test_a_withdrawn_job_gets_longer_than_kill_wait(site):
    setup = "trap '' TERM; touch $JOB_FOLDER/training; sleep 10; touch $JOB_FOLDER/saved; exit 75"
    handle = site.submit(site.stage(setup=setup))
    wait_for(lambda: "training" in site.names(handle, ""))

    assert site.withdraw(handle).cause is Cause.CANCELLED
    assert "saved" in site.names(handle, "")


@pytest.mark.full
@both
def test_a_job_with_an_earlier_versions_submit_file_is_withdrawn_too(site):
    request = site.stage(TRAINER)
    name = site.scheduler.submit_name
    earlier = (Path(__file__).parent / "captured" / f"earlier-{name}").read_text().replace("00c0ffee", request.token)
    site.transport.upload(f"cat > {request.folder}/{name}", [earlier.encode()], len(earlier))
    handle = site.submit(request)
    site.allow(handle, 1)
    site.wait_for_log(handle, 1, "epoch 1")

    assert site.withdraw(handle).cause is Cause.CANCELLED
    assert site.names(handle, "checkpoints") == ["000001-0001"]


@pytest.mark.full
@htcondor
def test_a_failed_transfer_is_a_fault_and_can_be_withdrawn(site):
    # After a failed transfer the starter may keep its slot for ten minutes, and later tests count the free GPUs.
    handle = site.submit(site.stage(setup="rm live.txt; exit 0", gpus=0))

    assert site.wait(handle, Phase.HELD).cause is Cause.FAULT
    assert site.withdraw(handle).cause is Cause.CANCELLED
