"""What every scheduler does through every transport."""

import hashlib
import json
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.values import Absent, Cause, Handle, Phase, PoolQuery, PoolUsage

pytestmark = pytest.mark.slow

TRAINS = "import time\nprint('training', flush=True)\ntime.sleep(300)\n"
SUBMIT = {"htcondor": "condor_submit", "slurm": "sbatch"}
TIMEOUT = {"htcondor": "ERROR: CEDAR:6001:Failed to connect", "slurm": "sbatch: error: Socket timed out on send/recv"}


def test_a_job_runs_and_its_model_comes_back(site, tmp_path):
    script = "import os, sys\nprint(sys.argv[1], os.environ['FROM_SETUP'])\nopen('weights.txt', 'w').write('42')\n"
    handle = site.submit(site.stage(script, setup="export FROM_SETUP=yes\r\ncd /\r\n"))

    status = site.wait(handle, Phase.ENDED)

    assert (status.cause, status.exit_code) == (Cause.EXITED, 0)
    journal, log, result = site.folders.follow({handle.folder: {}})[handle.folder]
    assert json.loads(journal.data.splitlines()[0])["pool"] == {"htcondor": "gpulab", "slurm": "normal"}[site.kind]
    assert log.data == b"$(a) 'b' yes\n"
    model, target = json.loads(result.data)["model"], tmp_path / "model.tar.gz"
    site.folders.fetch(handle.folder, "starts/0001/model.tar.gz", target, model["size"])
    assert hashlib.sha256(target.read_bytes()).hexdigest() == model["sha256"]
    with tarfile.open(target) as archive:
        assert archive.extractfile("weights.txt").read() == b"42"
    site.folders.remove(handle.folder)
    assert site.folders.read(handle.folder, "spec.json", 10) is None
    assert site.status(handle) == status


def test_failures_keep_their_exit_codes_and_the_launcher_explains_its_own(site):
    requests = [
        site.stage("raise SystemExit(3)"),
        site.stage(setup="echo activating\nsource no-such-environment\necho activated"),
        site.stage(python="no-such-python"),
    ]
    script, setup, python = handles = site.scheduler.submit(requests)

    assert [site.wait(handle, Phase.ENDED).exit_code for handle in handles] == [1, 70, 127]
    assert json.loads(site.text(script, "starts/0001/result.json"))["exit_code"] == 3
    assert "failed with exit status 1 at: source no-such-environment" in site.text(setup, "launcher.log")
    assert "activated" not in site.text(setup, "launcher.log")
    assert "no-such-python: not found" in site.text(python, "launcher.log")


def test_a_job_outlives_interruptions_but_not_a_cancel(site):
    handle = site.submit(site.stage(TRAINS))
    site.wait_for_log(handle, 1)
    assert site.wait(handle, Phase.RUNNING).node

    site.scheduler.interrupt(handle, hard=False)
    site.wait_for_log(handle, 2)
    site.scheduler.interrupt(handle, hard=True)
    site.wait_for_log(handle, 3)
    site.scheduler.cancel([handle])

    assert site.wait(handle, Phase.ENDED).cause is Cause.CANCELLED
    assert "interrupted" in site.events(handle, 1)
    assert "interrupted" not in site.events(handle, 2)
    with pytest.raises(Refused, match="not running"):
        site.scheduler.interrupt(handle, hard=False)
    site.scheduler.cancel([handle])
    assert site.status(handle).cause is Cause.CANCELLED


def test_usage_counts_a_gpu_in_one_pool(site, wait_for):
    pools = [PoolQuery("first", 'PoolName == "gpulab"', "normal"), PoolQuery("second", "", "preempt")]
    second = {"htcondor": 8, "slurm": 4}[site.kind]

    site.wait(site.submit(site.stage(TRAINS, gpus=2)), Phase.RUNNING)

    expected = [PoolUsage("first", 4, in_use=2, free=2), PoolUsage("second", second, in_use=0, free=second - 2)]
    assert wait_for(lambda: site.scheduler.usage(pools) == expected)


def test_a_request_is_submitted_once_however_often_it_is_passed(site):
    request = site.stage_stuck()
    assert site.scheduler.find(request) == Absent(None)

    with ThreadPoolExecutor(3) as pool:
        racing = [outcomes[0] for outcomes in pool.map(site.scheduler.submit, [[request]] * 3)]
    site.scheduler.stage(request, {})
    handle = site.submit(request)

    assert handle in racing
    assert all(outcome == handle or isinstance(outcome, Unreachable) for outcome in racing)
    assert site.scheduler.find(request) == handle
    assert site.status(handle).phase is Phase.QUEUED
    assert site.count(request) == 1


def test_a_submit_whose_answer_was_lost_is_found_and_not_repeated(site):
    request, command = site.stage_stuck(), SUBMIT[site.kind]
    deaf = site.with_setup(
        f'{command}() {{ command {command} "$@" >/dev/null; echo "{TIMEOUT[site.kind]}" >&2; false; }}'
    )

    (outcome,) = deaf.submit([request])
    site.sh(f"rm -f {request.folder}/submits/*/events.log")

    assert isinstance(outcome, Unreachable)
    assert site.submit(request) == site.scheduler.find(request)
    assert site.count(request) == 1


def test_a_submit_that_never_arrived_is_repeated_only_once_it_has_settled(site):
    request = site.stage_stuck()
    site.with_setup(f'{SUBMIT[site.kind]}() {{ echo "{TIMEOUT[site.kind]}" >&2; false; }}').submit([request])

    assert site.scheduler.find(request).attempted_seconds_ago < 60
    assert "may yet reach" in str(site.scheduler.submit([request])[0])
    assert site.count(request) == 0

    site.sh(f"touch -d '10 minutes ago' {request.folder}/submits/*/attempt-1")
    assert site.scheduler.find(request).attempted_seconds_ago >= 600
    site.submit(request)
    assert site.count(request) == 1


def test_a_refusal_names_its_cause_and_spares_the_other_requests(site):
    bad, good = site.stage(flags={"want_ospool": "nonsense"}, partitions=("nonsense",)), site.stage_stuck()

    refused, unstaged, taken = site.scheduler.submit([bad, site.request(), good])

    assert isinstance(refused, Refused)
    assert "nonsense" in str(refused)
    assert isinstance(unstaged, Refused)
    assert isinstance(taken, Handle)
    assert site.scheduler.find(bad) == Absent(None)


def test_an_id_that_is_now_another_job_is_left_alone(site):
    handle = site.submit(site.stage_stuck())
    stale = replace(handle, token="0123abcd")

    site.scheduler.cancel([stale])

    statuses = site.scheduler.query([stale, handle])
    assert [statuses[each.token].phase for each in (stale, handle)] == [Phase.MISSING, Phase.QUEUED]


def test_a_held_job_says_why_and_can_be_cancelled(site):
    handle = site.submit(site.stage_stuck())
    site.sh({"htcondor": "condor_hold", "slurm": "scontrol uhold"}[site.kind] + f" {handle.id}")

    status = site.wait(handle, Phase.HELD)
    site.scheduler.cancel([handle])

    assert status.cause is Cause.OTHER
    assert status.reason.startswith(("via condor_hold", "JobHeldUser"))
    assert site.wait(handle, Phase.ENDED).cause is Cause.CANCELLED


def test_a_scheduler_that_is_down_is_unreachable_and_not_empty(site):
    handle, unsent = site.submit(site.stage_stuck()), site.stage_stuck()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        setups = {
            "htcondor": f"export _CONDOR_SPOOL={handle.folder} _CONDOR_COLLECTOR_HOST=127.0.0.1:{port}",
            "slurm": f"sed 's/^SlurmctldPort=.*/SlurmctldPort={port}\\nMessageTimeout=1/' $SLURM_CONF "
            f"> {handle.folder}/down.conf; export SLURM_CONF={handle.folder}/down.conf",
        }
        down = site.with_setup(setups[site.kind])

        for call in (down.query, down.cancel):
            with pytest.raises(Unreachable):
                call([handle])
        with pytest.raises(Unreachable):
            down.usage([PoolQuery("all")])
        assert isinstance(down.submit([unsent])[0], Unreachable)
        with pytest.raises(Unreachable):
            down.find(unsent)
