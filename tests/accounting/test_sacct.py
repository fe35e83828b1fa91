"""The Slurm adapter against a real slurmdbd, once a job has left squeue."""

import dataclasses
import ipaddress

import psutil
import pytest

from gpuportal.practice import tools
from gpuportal.practice.clusters import PracticeClusters
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.values import Absent, Cause, Phase
from tests.schedulers.conftest import Site, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.full]

SLEEPER = "import time\nprint('training')\ntime.sleep(600)\n"
ENDS_IN_ITS_SECOND_START = """
import os, time
print('training')
time.sleep(0 if os.environ.get('SLURM_RESTART_COUNT') else 600)
"""


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    tools.install_clusters(print, accounting=True)
    clusters = PracticeClusters(tmp_path_factory.mktemp("home") / "practice", accounting=True)
    yield clusters
    clusters.stop()


@pytest.fixture(scope="module")
def site(clusters):
    access = clusters.start()
    site = Site("slurm", LocalTransport(clusters.inside([])), access)
    site.sh(f"echo MinJobAge=2 > {access.work_root}/../../tmp/slurm/extra.conf && scontrol reconfigure")
    return site


@pytest.fixture(scope="module")
def ended(site):
    """Each case's request and handle, after the controller has forgotten them all."""
    scripts = {"success": "", "failure": "raise SystemExit(3)", "cancel": SLEEPER, "requeue": ENDS_IN_ITS_SECOND_START}
    requests = {name: site.stage(script) for name, script in scripts.items()} | {"cancel in queue": site.stage_stuck()}
    handles = {name: site.submit(request) for name, request in requests.items()}
    for name in ("cancel", "requeue"):
        site.wait_for_log(handles[name], 1)
    site.scheduler.cancel([handles["cancel"], handles["cancel in queue"]])
    site.scheduler.interrupt(handles["requeue"], hard=False)
    wait_for(lambda: not site.sh("squeue -h -t all").strip(), 240)
    return {name: (requests[name], handles[name]) for name in requests}


@pytest.mark.parametrize(
    ("case", "cause", "exit_code"),
    [
        ("success", Cause.EXITED, 0),
        ("failure", Cause.EXITED, 1),  # the runner's status, not the script's
        ("cancel", Cause.CANCELLED, None),
        ("cancel in queue", Cause.CANCELLED, None),
        ("requeue", Cause.EXITED, 0),
    ],
)
def test_an_ending_is_read_from_the_records(site, ended, case, cause, exit_code):
    status = site.wait(ended[case][1], Phase.ENDED)
    assert (status.cause, status.exit_code) == (cause, exit_code)
    assert status.node in ([""] if case == "cancel in queue" else ["n1", "n2"])


def test_a_requeued_job_has_a_record_for_each_start(site, ended):
    assert site.sh(f"sacct -n -P -X -D -j {ended['requeue'][1].id} -o State").split() == ["REQUEUED", "COMPLETED"]


def test_a_token_is_found_with_no_receipt_and_nothing_in_the_queue(site, ended):
    for request, handle in ended.values():
        site.sh(f"rm {request.folder}/submits/{request.token}/receipt")
        assert site.scheduler.find(request) == handle
    assert isinstance(site.scheduler.find(site.stage()), Absent)


def test_another_token_with_the_same_id_is_missing(site, ended):
    stranger = dataclasses.replace(ended["success"][1], token=site.request().token)
    assert site.status(stranger).phase is Phase.MISSING


def test_slurmdbd_listens_on_loopback_and_mariadb_on_no_port(site, clusters):
    listening = {}
    for process in psutil.Process(clusters.child.pid).children(recursive=True):
        if psutil.pid_exists(process.pid) and process.name() in ("slurmdbd", "mariadbd"):
            hosts = [found.laddr.ip for found in process.net_connections() if found.status == psutil.CONN_LISTEN]
            listening[process.name()] = [ipaddress.ip_address(host).is_loopback for host in hosts]
    assert listening == {"slurmdbd": [True], "mariadbd": []}


def test_the_records_outlast_a_restart(site, clusters, ended):
    clusters.stop()
    clusters.start()
    assert site.status(ended["failure"][1]).exit_code == 1
