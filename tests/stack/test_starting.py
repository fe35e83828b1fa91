import signal
import socket
import sys

import psutil
import pytest
import requests

from gpuportal.practice.processes import wait_until
from tests.stack.harness import CLUSTERS, SLEEPER, Portal, is_alive

pytestmark = pytest.mark.slow


def test_ctrl_c_leaves_nothing_and_jobs_resume_at_the_next_start(own_portal):
    api = own_portal.client("early")  # before any start
    own_portal.start()
    listening = [link for process in own_portal.family() for link in _connections(process) if link.status == "LISTEN"]
    assert {link.laddr.ip for link in listening} == {"127.0.0.1"}
    jobs = {}
    for cluster in CLUSTERS:
        job_id = api.submit(cluster, SLEEPER)
        jobs[job_id] = api.wait_for_output(job_id, "awake")["scheduler_id"]
    assert own_portal.stop(signal.SIGINT) == []
    assert own_portal.process.returncode == 0

    own_portal.start()
    for job_id, scheduler_id in jobs.items():
        job = api.wait_for_output(job_id, "awake", times=2)
        assert (job["starts"], job["scheduler_id"]) == (2, scheduler_id)
    assert own_portal.stop(signal.SIGTERM) == []
    assert "Traceback" not in own_portal.logs()


def _connections(process):
    try:
        return process.net_connections("inet")
    except psutil.NoSuchProcess:
        return []


def test_ctrl_c_in_the_middle_of_a_start_leaves_nothing(own_portal):
    own_portal.launch()
    wait_until(lambda: "Starting the practice" in own_portal.output, 300, "the start to be under way")
    assert own_portal.stop() == []
    assert "Traceback" not in own_portal.output


def test_a_killed_portal_takes_its_processes_along(own_portal):
    left = own_portal.start().stop(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, left)), 30, "the orphans to end")
    assert own_portal.start().is_healthy()


def test_the_printed_link_signs_in_as_staff_once(portal):
    browser = requests.Session()
    assert browser.get(portal.link).url == f"{portal.url}/jobs"
    assert browser.get(f"{portal.url}/admin/").url == f"{portal.url}/admin/"
    assert requests.get(portal.link).status_code == 403


def test_a_second_start_in_one_home_is_refused(portal):
    second = portal.command("start", "--port", "1024")
    assert (second.returncode, portal.is_healthy()) == (1, True)
    assert f"already running for {portal.home}, at {portal.url}" in second.stderr


def test_a_port_in_use_is_refused(own_portal):
    with socket.create_server(("127.0.0.1", own_portal.port)):
        refused = own_portal.command("start", "--port", str(own_portal.port))
    assert refused.returncode == 1
    assert "Choose another with --port" in refused.stderr


def test_where_the_practice_clusters_cannot_run_the_rest_starts(tmp_path):
    as_macos = (
        "from gpuportal.practice import tools; from types import SimpleNamespace; import platform\n"
        "tools.platform = SimpleNamespace(system=lambda: 'Darwin', machine=platform.machine)\n"
        "from gpuportal.cli import main; main()"
    )
    portal = Portal(tmp_path, [sys.executable, "-c", as_macos])
    try:
        assert "need Linux, and this is macOS" in portal.start().output
        assert portal.client("user").get("clusters").json() == []
    finally:
        portal.stop()
