"""Sites that are set up in other ways than the practice clusters, imitated through the cluster's setup lines."""

import pytest

from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.values import Cause, Phase, PoolQuery

pytestmark = pytest.mark.slow

both = pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)
htcondor = pytest.mark.parametrize("site", ["htcondor-ssh"], indirect=True)
slurm = pytest.mark.parametrize("site", ["slurm-ssh"], indirect=True)

FORGETFUL = "squeue() { :; }"


@both
def test_a_noisy_setup_and_a_folder_relative_to_the_home_do_no_harm(site):
    noisy = site.with_setup("set -eu\r\necho '[12345]'\r\necho 'error: no quota' >&2\r\ncd /\r\n")
    request = site.stage(folder=f"relative/{site.kind}", flags={}, minutes=100_000)

    (handle,) = noisy.submit([request])

    assert noisy.query([handle])[handle.token].phase is Phase.QUEUED
    assert site.sh(f'stat -c %a "$HOME/relative/{site.kind}"') == "700\n"


@both
def test_a_setup_that_is_not_shell_submits_nothing(site):
    request = site.stage_stuck()

    (outcome,) = site.with_setup("if then").submit([request])

    assert "syntax error" in str(outcome).lower()
    assert site.scheduler.find(request).attempted_seconds_ago is None


@htcondor
def test_the_event_log_and_the_history_stand_in_for_each_other(site):
    request = site.stage_stuck()
    handle = site.submit(request)
    site.scheduler.cancel([handle])
    cancelled = site.wait(handle, Phase.ENDED)
    no_history = site.with_setup("export _CONDOR_HISTORY=")

    site.sh(f"rm {handle.folder}/submits/*/receipt")
    assert no_history.find(request) == handle
    assert no_history.query([handle])[handle.token] == cancelled

    site.folders.remove(handle.folder)
    assert site.scheduler.find(request) == handle
    assert site.status(handle) == cancelled
    assert no_history.query([handle])[handle.token].phase is Phase.MISSING


@htcondor
def test_a_pool_constraint_that_does_not_parse_is_refused(site):
    with pytest.raises(Refused, match="Parse error"):
        site.scheduler.usage([PoolQuery("typo", "PoolName == ")])


@slurm
def test_variables_neither_hide_jobs_nor_override_options(site):
    meddling = site.with_setup("export SQUEUE_PARTITION=preempt SBATCH_JOB_NAME=other SBATCH_PARTITION=nonsense")

    (handle,) = meddling.submit([site.stage_stuck()])

    assert meddling.query([handle])[handle.token].phase is Phase.QUEUED


@slurm
def test_a_timeout_that_exits_zero_is_not_an_empty_queue(site):
    handle = site.submit(site.stage_stuck())
    slow = site.with_setup("squeue() { echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; }")

    with pytest.raises(Unreachable, match="timed out"):
        slow.query([handle])


@slurm
def test_a_job_that_slurm_has_forgotten_is_known_from_its_folder(site):
    request = site.stage(setup="exit 0")
    site.sh(f"cd {request.folder} && sbatch job.sbatch")
    handle = site.scheduler.find(request)
    site.wait(handle, Phase.ENDED)
    forgetful = site.with_setup(FORGETFUL)

    assert forgetful.find(request) == handle
    assert forgetful.query([handle])[handle.token].exit_code == 0


@slurm
@pytest.mark.parametrize(
    ("sacct", "phase", "cause"),
    [
        ("echo '{id}|TIMEOUT|0:0|n1|gpuportal-{token}'", Phase.ENDED, Cause.TIME),
        ("echo '{id}|RUNNING|0:0|n1|gpuportal-{token}'", Phase.MISSING, None),
        ("echo 'sacct: error: Problem talking to the database' >&2; false", Phase.UNKNOWN, None),
    ],
)
def test_accounting_tells_of_a_job_that_has_left_the_queue(site, sacct, phase, cause):
    handle = site.submit(site.stage_stuck())
    accounting = site.with_setup(f"{FORGETFUL}\nsacct() {{ {sacct.format(id=handle.id, token=handle.token)}; }}")

    status = accounting.query([handle])[handle.token]

    assert (status.phase, status.cause) == (phase, cause)
