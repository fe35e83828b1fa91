"""A full disk is no refusal, and makes no second job."""

import pytest

from gpuportal.practice import tools
from gpuportal.schedulers.errors import NoRoom, Unreachable
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Absent, Handle

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)]

SUBMIT = {"htcondor": "condor_submit", "slurm": "sbatch"}
SCHEDULER_IS_FULL = {
    "htcondor": 'ERROR: Can not open "events.log" with flags 02101 (Disk quota exceeded)',
    "slurm": "sbatch: error: Batch job submission failed: I/O error writing script/environment to file",
}


@pytest.mark.parametrize("size", [60_000, 1 << 20])
def test_staging_on_a_file_system_that_fills(site, tmp_path, size):
    if not site.access.sandboxed:
        pytest.skip("A small file system needs user namespaces.")
    small = ["--dev-bind", "/", "/", "--size", "65536", "--tmpfs", str(tmp_path)]
    scheduler = SCHEDULERS[site.kind](LocalTransport([str(tools.cluster_tools().access / "bin/bwrap"), *small]))

    with pytest.raises(NoRoom):
        scheduler.stage(site.request(folder=f"{tmp_path}/job"), {"inputs/data": bytes(size)})


def test_a_submit_that_found_no_room_can_be_repeated_at_once(site):
    request = site.stage_stuck()
    site.sh(f"ln -s /dev/full {request.folder}/submits/{request.token}/room")
    full = site.with_setup(f"{SUBMIT[site.kind]}() {{ echo '{SCHEDULER_IS_FULL[site.kind]}' >&2; false; }}")

    for scheduler in (site.scheduler, full):
        assert isinstance(scheduler.submit([request])[0], NoRoom)
        assert site.scheduler.find(request) == Absent(None)

    site.submit(request)
    assert site.count(request) == 1


def test_a_receipt_that_cannot_be_written_makes_no_second_job(site):
    request = site.stage_stuck()
    record = f"{request.folder}/submits/{request.token}"
    site.sh(f"ln -s /dev/full {record}/receipt")

    handle = site.submit(request)
    site.sh(f"touch -d '10 minutes ago' {record}/attempt-1; rm -f {record}/events.log")
    site.sh(f"ln -s /dev/full {record}/room")
    again = site.submit(request)
    site.sh(f"rm -f {record}/receipt {record}/room")

    assert again == handle
    assert site.count(request) == 1


@pytest.mark.full
def test_a_scheduler_that_is_frozen_refuses_nothing_and_ends_nothing(site):
    handle, unsent = site.submit(site.stage_stuck()), site.stage_stuck()
    name = {"htcondor": "condor_schedd", "slurm": "slurmctld"}[site.kind]
    # The login sees only its own cluster's processes.
    if not site.access.sandboxed:
        pytest.skip("Without the sandbox, the daemon cannot be told from another test's.")
    (daemon,) = site.sh(f"pgrep -x {name}").split()
    scheduler = site.with_setup("export _CONDOR_TOOL_TIMEOUT_MULTIPLIER=1 _CONDOR_Q_QUERY_TIMEOUT=3")

    site.sh(f"kill -STOP {daemon}")
    try:
        for call in (scheduler.query, scheduler.withdraw):
            with pytest.raises(Unreachable):
                call([handle])
        assert isinstance(scheduler.submit([unsent])[0], Unreachable)
    finally:
        site.sh(f"kill -CONT {daemon}")

    assert isinstance(site.scheduler.submit([unsent])[0], Handle | Unreachable)
    assert site.count(unsent) <= 1
