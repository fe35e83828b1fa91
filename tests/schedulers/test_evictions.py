"""How each scheduler ends or evicts a job by itself. The transport plays no part, so one is enough."""

import pytest

from gpuportal.schedulers.values import Cause, Phase

pytestmark = pytest.mark.slow

both = pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)
htcondor = pytest.mark.parametrize("site", ["htcondor-ssh"], indirect=True)
slurm = pytest.mark.parametrize("site", ["slurm-ssh"], indirect=True)

TRAINS = "import time\nprint('training', flush=True)\ntime.sleep(300)\n"
LINGERS = "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n" + TRAINS
STOPPED = {"htcondor": Phase.HELD, "slurm": Phase.ENDED}


@both
def test_too_much_memory_is_named_as_the_cause(site):
    handle = site.submit(site.stage("ballast = b'1' * (200 << 20)\n" + TRAINS, memory_mb=100))

    assert site.wait(handle, STOPPED[site.kind]).cause is Cause.MEMORY


@htcondor
def test_a_job_that_overruns_its_time_is_held_and_released_however_quickly_it_started(site, wait_for):
    requests = [site.stage(setup="exec sleep 300", minutes=1) for _ in range(4)]
    for request in requests:
        site.sh(f"sed -i 's/^allowed_execute_duration = 60$/allowed_execute_duration = 2/' {request.folder}/job.sub")

    for handle in site.scheduler.submit(requests):
        wait_for(lambda handle=handle: "Job was released" in site.text(handle, f"submits/{handle.token}/events.log"))


@htcondor
def test_a_runner_that_exits_as_interrupted_starts_again(site, wait_for):
    handle = site.submit(site.stage("import os, signal\nos.kill(os.getppid(), signal.SIGTERM)\n" + TRAINS))

    wait_for(lambda: site.events(handle, 2))

    assert site.events(handle, 1)[-1] == "interrupted"


def before_its_first_line(site, wait_for):
    """A job whose first start gets no further, as while its container is being started."""
    request = site.stage(TRAINS)
    stall = f"if mkdir {request.folder}/stalled; then exec sleep 300; fi"
    site.sh(f"sed -i '1a {stall}' {request.folder}/launch.sh")
    handle = site.submit(request)
    wait_for(lambda: "stalled" in site.names(handle, ""))
    site.wait(handle, Phase.RUNNING)
    return handle


@htcondor
def test_a_job_that_is_evicted_before_its_first_line_starts_again(site, wait_for):
    handle = before_its_first_line(site, wait_for)

    site.scheduler.interrupt(handle, hard=False)

    wait_for(lambda: site.status(handle).phase is Phase.HELD or site.names(handle, "starts"))
    assert site.status(handle).phase is not Phase.HELD


@htcondor
@pytest.mark.parametrize("end", ["cancel", "withdraw", "_remove"])
def test_a_job_that_is_ended_before_its_first_line_frees_its_slot(site, wait_for, end):
    handle = before_its_first_line(site, wait_for)
    slot = f"""condor_status -constraint 'JobId == "{handle.id}.0"' -af Name"""
    wait_for(lambda: site.sh(slot))

    site.withdraw(handle) if end == "withdraw" else getattr(site.scheduler, end)([handle])

    wait_for(lambda: not site.sh(slot))
    assert site.wait(handle, Phase.ENDED).cause is Cause.CANCELLED


@htcondor
def test_a_job_returns_its_outputs_where_relative_paths_are_preserved(site, wait_for):
    handle = site.submit(site.stage(gpus=0, flags={"+WantGPULab": True, "+PreserveRelativePaths": True}))

    wait_for(lambda: site.status(handle).phase in (Phase.ENDED, Phase.HELD))

    assert site.status(handle).exit_code == 0


@htcondor
def test_a_job_is_not_held_until_it_has_left_its_node(site):
    handle = site.submit(site.stage(LINGERS))
    site.wait_for_log(handle, 1)

    site.sh(f"condor_hold {handle.id}")
    site.wait(handle, Phase.HELD)

    assert site.events(handle, 1)[-1] == "interrupted"


@slurm
def test_a_preempted_job_is_warned_and_requeued(site):
    victims = [site.submit(site.stage(TRAINS, gpus=2, partitions=("preempt",))) for _ in range(2)]
    for handle in victims:
        site.wait_for_log(handle, 1)

    site.wait(site.submit(site.stage(TRAINS)), Phase.RUNNING)

    by_phase = {site.status(handle).phase: handle for handle in victims}
    assert by_phase.keys() == {Phase.QUEUED, Phase.RUNNING}
    assert site.events(by_phase[Phase.QUEUED], 1)[-1] == "interrupted"


@slurm
def test_a_cancel_during_a_requeue_stands(site):
    handle = site.submit(site.stage(LINGERS))
    site.wait_for_log(handle, 1)

    site.sh(f"scontrol requeue {handle.id}")
    site.scheduler.cancel([handle])

    assert site.wait(handle, Phase.ENDED).cause is Cause.CANCELLED


@slurm
def test_a_job_that_is_cancelled_during_an_interrupt_is_not_revived(site):
    handle = site.submit(site.stage(TRAINS))
    site.wait_for_log(handle, 1)
    overtaken = site.with_setup(f'scontrol() {{ scancel {handle.id}; command scontrol "$@"; }}')

    overtaken.interrupt(handle, hard=False)

    assert site.wait(handle, Phase.ENDED).cause is Cause.CANCELLED
    assert "Restarts=0" in site.sh(f"scontrol show job {handle.id}")
