import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gpuportal.practice import tools
from gpuportal.practice.clusters import Access
from gpuportal.practice.processes import wait_until
from tests.practice.family import family, survivors
from tests.practice.login import SCHEDULERS, Login

pytestmark = pytest.mark.slow

# Exit code 0 is the answer to a warning that a scheduler could most easily take for the job's end.
POLITE = """
trap 'echo warned >>"$FOLDER/warnings"; exit 0' TERM
echo started >>"$FOLDER/starts"
sleep 600 & wait
"""
STUBBORN = """
trap '' TERM
[ -e "$FOLDER/starts" ] && exec echo started >>"$FOLDER/starts"
setsid sleep 600 &
echo started >>"$FOLDER/starts"
exec sleep 600
"""
PORTAL = """
import signal, sys
from pathlib import Path
from gpuportal.practice.clusters import PracticeClusters
print(repr(PracticeClusters(Path(sys.argv[1])).start()), flush=True)
signal.pause()
"""
# Far below the schedulers' own delays: 2,400 s for HTCondor's lease, and 300 s for Slurm to give up on a node.
PROMPTLY = 20


def run_everywhere(login, script):
    jobs = [login.submit(scheduler, script) for scheduler in SCHEDULERS]
    for job in jobs:
        login.wait_for_lines(job, "starts")
    return jobs


def starts_after_restart(login, jobs):
    return [len(login.wait_for_lines(job, "starts", 2, PROMPTLY)) for job in jobs]


@pytest.fixture
def portal(tmp_path):
    """Another process that runs the clusters of tmp_path, and a login to them."""
    tools.install_clusters(print)
    with subprocess.Popen([sys.executable, "-c", PORTAL, tmp_path / "practice"], stdout=subprocess.PIPE) as process:
        try:
            access = eval(process.stdout.readline(), {"Access": Access, "PosixPath": Path})
            with contextlib.closing(Login(access)) as login:
                yield process, login
        finally:
            process.kill()


def test_stopping_warns_running_jobs_and_the_next_start_runs_them_again(start, tmp_path):
    clusters, login = start(tmp_path)
    jobs = run_everywhere(login, POLITE)
    clusters.stop()

    began = time.monotonic()
    _, login = start(tmp_path)
    assert time.monotonic() - began < 10
    assert [set(login.lines(job, "warnings")) for job in jobs] == [{"warned"}, {"warned"}]
    assert starts_after_restart(login, jobs) == [2, 2]


def test_stopping_leaves_no_process_even_of_jobs_that_ignore_the_warning(start, tmp_path):
    before = family(psutil.Process().pid)
    clusters, login = start(tmp_path)
    jobs = run_everywhere(login, STUBBORN)
    started = [process for process in family(psutil.Process().pid) if process not in before]
    assert {"sshd", "condor_starter", "slurmstepd", "munged", "sleep"} <= {p.name() for p in survivors(started)}
    clusters.stop()
    assert survivors(started) == []

    assert starts_after_restart(start(tmp_path)[1], jobs) == [2, 2]


@pytest.mark.full
def test_a_restart_keeps_queued_jobs_and_revives_none_that_ended(start, tmp_path):
    clusters, login = start(tmp_path)
    finished = run_everywhere(login, 'echo started >>"$FOLDER/starts"')
    cancelled = run_everywhere(login, POLITE)
    # Slurm's four GPUs and the GPU Lab's are now all taken, so the jobs after these must wait.
    blockers = run_everywhere(login, POLITE)
    queued = [
        login.submit("htcondor", POLITE, ["+WantGPULab = true", "request_gpus = 4"]),
        login.submit("slurm", POLITE, ["--nodes=2", "--gpus=4"]),
    ]
    login.run(f"condor_rm {cancelled[0].id} && scancel {cancelled[1].id}")
    clusters.stop()

    _, login = start(tmp_path)
    assert starts_after_restart(login, blockers) == [2, 2]
    login.run(f"condor_rm {blockers[0].id} && scancel {blockers[1].id}")
    for job in queued:
        assert login.wait_for_lines(job, "starts", seconds=PROMPTLY)
    assert [login.lines(job, "starts") for job in finished + cancelled] == [["started"]] * 4


def test_killing_the_portal_evicts_its_jobs_and_leaves_no_process(portal, start, tmp_path):
    process, login = portal
    jobs = run_everywhere(login, POLITE)
    started = family(process.pid)
    process.kill()
    process.wait()

    # At once, while the old clusters are still on their way down.
    _, after = start(tmp_path)
    wait_until(lambda: not survivors(started), 20, "the old processes to end")
    assert after.access == login.access
    assert [set(after.lines(job, "warnings")) for job in jobs] == [{"warned"}, {"warned"}]
    assert starts_after_restart(after, jobs) == [2, 2]


def test_jobs_run_again_after_every_process_dies_at_once(portal, start, tmp_path):
    process, login = portal
    jobs = run_everywhere(login, POLITE)
    # Slurm saves its queue some seconds after a change. Only the record of a running job has a batch step.
    saved = "grep -c batch ~/../slurm/job_state || true"
    wait_until(lambda: login.run(saved) not in ("", "0"), 30, "Slurm to save its queue")
    started = family(process.pid)
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for member in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(member)
    wait_until(lambda: not survivors(started), 20, "the processes to die")

    assert starts_after_restart(start(tmp_path)[1], jobs) == [2, 2]


@pytest.mark.full
def test_a_daemon_that_dies_is_started_again(start, tmp_path):
    clusters, login = start(tmp_path)
    (controller,) = (process for process in survivors(family(clusters.child.pid)) if process.name() == "slurmctld")
    controller.kill()
    wait_until(lambda: "UP" in login.run("scontrol ping || true"), 30, "a new slurmctld")
    assert login.wait_for_lines(login.submit("slurm", POLITE), "starts") == ["started"]
