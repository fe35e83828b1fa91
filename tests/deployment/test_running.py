"""The compose file's services, run as plain processes, and used through the proxy. The tests build on each other."""

import html
import os
import re
import signal

import psutil
import pytest
import redis
import requests

from gpuportal.practice.processes import wait_until
from tests.deployment.processes import Deployment
from tests.login_node import PASSCODE, PASSWORD, LoginNode
from tests.stack.harness import Api

pytestmark = pytest.mark.slow
SCHEDULERS = ("slurm", "htcondor")
ENTER = """
for scheduler, pool in (("slurm", {{"partition": "normal"}}), ("htcondor", {{"flags": {{"+WantGPULab": True}}}})):
    cluster = Cluster.objects.create(
        name=scheduler, scheduler=scheduler, host={0.host!r}, port={0.port}, host_key={0.host_key!r}, tick_seconds=1
    )
    cluster.pools.create(name="main", **pool)
    cluster.environments.create(name="default", python={0.python!r})
    cluster.accounts.create(username={0.username!r}, key_file="{0.key_file}", work_root={0.work_root!r})
Cluster.objects.create(name="duo", scheduler="slurm", host="127.0.0.1", port={1.port}, host_key={1.host_key!r})
"""
COUNTS = """
import os, time
n = 0
while not os.path.exists({gate!r}):
    print(n, flush=True)
    n += 1
    time.sleep(0.2)
open("out", "w").write(str(n))
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    node = LoginNode(tmp_path_factory.mktemp("node")).start()
    yield node
    node.stop()


@pytest.fixture(scope="module")
def running(practice, node):
    deployment = Deployment(GPUPORTAL_LEASE_SECONDS="7", GPUPORTAL_RETRY_SECONDS="1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REQUESTS_CA_BUNDLE", str(deployment.certificate))
        patch.setenv("no_proxy", "localhost")
        try:
            deployment.up()  # four processes find the database empty together
            deployment.execute("gpuportal", "manage", "shell", "-c", ENTER.format(practice.access, node))
            yield deployment
        finally:
            deployment.down()


@pytest.fixture
def deployment(running):
    yield running
    print(running.logs()[-20000:])  # shown if the test fails
    assert "Traceback" not in running.logs()


@pytest.fixture(scope="module")
def api(running):
    return Api(running.url, running.execute("gpuportal", "token", "ada"))


@pytest.fixture(scope="module")
def browser(running):
    browser = requests.Session()
    link = running.execute("gpuportal", "link", "ada")
    assert link.startswith(f"{running.url}/sign-in/")
    assert browser.get(link).url == f"{running.url}/jobs"
    return browser


@pytest.fixture
def jobs(api, practice, request):
    """One running on each scheduler. Calling this lets them end, and checks that each ran once and lost no line."""
    gate = f"gate-{request.node.name}"
    script = COUNTS.format(gate=f"{practice.access.work_root}/{gate}")
    ids = [api.submit(cluster, script, gpus=0) for cluster in SCHEDULERS]
    for job in ids:
        api.wait_for_output(job, "0\n")
    (data,) = practice.access.key_file.parent.glob("*/data")

    def finish():
        (data / "jobs" / gate).touch()
        for job in ids:
            assert api.wait(job, "succeeded")["starts"] == 1
            assert api.log(job).split() == [str(n) for n in range(int(api.model(job)["out"]))]
            assert api.get(f"jobs/{job}/events").text.count("Submitted as") == 1

    yield finish
    (data / "jobs" / gate).touch()


def connections(worker, port):
    links = psutil.Process(worker.child.pid).net_connections("tcp")
    return sum(link.status == "ESTABLISHED" and link.raddr.port == port for link in links)


def wait_for_spread(deployment, practice, expected):
    def spread():
        return [connections(worker, practice.access.port) for worker in deployment.of("worker")]

    wait_until(lambda: spread() == expected, 90, f"the workers to hold {expected} of the accounts")


def sign_in_with_two_factors(browser, url):
    def post(path, **fields):
        page = browser.get(url).text
        fields["csrfmiddlewaretoken"] = re.search(r'name="csrfmiddlewaretoken" value="(\w+)', page)[1]
        assert browser.post(url + path, fields, headers={"Referer": url}).ok

    def question():
        return re.search(r'name="question" value="(\w+)', browser.get(url).text)

    post("", username="duo", method="password", work_root="jobs")
    post("/connect")
    for answer in (PASSWORD, PASSCODE):
        wait_until(question, 60, "a question")
        post("/answer", question=question()[1], answer=answer)
    wait_until(lambda: "Logged in as duo" in browser.get(url).text, 60, "the login")


def test_djangos_checks_for_a_deployment_pass(deployment):
    said = deployment.execute("gpuportal", "manage", "check", "--deploy", "--fail-level", "WARNING")
    assert said == "System check identified no issues (0 silenced)."


def test_it_is_served_over_tls_only(deployment, browser):
    plain = requests.get(f"http://localhost:{deployment.ports[80]}/jobs", allow_redirects=False, timeout=30)
    assert (plain.status_code, plain.headers["Location"].split(":")[0]) == (308, "https")
    page = browser.get(f"{deployment.url}/jobs/new", headers={"X-Forwarded-Proto": "http"}, allow_redirects=False)
    assert page.status_code == 200 and "max-age=31536000" in page.headers["Strict-Transport-Security"]
    assert {cookie.secure for cookie in browser.cookies} == {True}
    assets = re.findall(r'"(/static/[^"]+)"', page.text)
    assert {browser.get(deployment.url + asset).status_code for asset in assets} == {200}
    assert browser.get(f"{deployment.url}/healthz").text == "ok\n"


def test_a_killed_workers_accounts_pass_to_the_other(deployment, practice, node, browser, jobs):
    wait_for_spread(deployment, practice, [1, 1])
    url = f"{deployment.url}/clusters/duo/account"
    sign_in_with_two_factors(browser, url)
    (holder,) = [worker for worker in deployment.of("worker") if connections(worker, node.port)]
    assert connections(holder, practice.access.port) == 1
    logins = node.connections

    os.kill(holder.child.pid, signal.SIGKILL)
    wait_for_spread(deployment, practice, [2])
    jobs()
    wait_until(lambda: "needs a sign-in" in html.unescape(browser.get(url).text), 60, "the account to ask")
    assert node.connections == logins

    deployment.start("worker").wait_until_healthy()
    wait_for_spread(deployment, practice, [1, 1])


@pytest.mark.full
def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_thaws(deployment, practice, jobs):
    wait_for_spread(deployment, practice, [1, 1])
    frozen, other = deployment.of("worker")
    in_transactions = "SELECT 1 FROM pg_stat_activity WHERE datname = 'gpuportal' AND xact_start IS NOT NULL"

    def freeze_between_writes():
        os.kill(frozen.child.pid, signal.SIGSTOP)
        return len(deployment.query(in_transactions)) == 1 or os.kill(frozen.child.pid, signal.SIGCONT)

    wait_until(freeze_between_writes, 60, "a moment between writes")
    try:
        wait_until(lambda: connections(other, practice.access.port) == 2, 90, "the other to take over")
        wait_until(lambda: not frozen.is_healthy(), 60, "its health check to fail")
    finally:
        os.kill(frozen.child.pid, signal.SIGCONT)
    frozen.wait_until_healthy()
    wait_for_spread(deployment, practice, [1, 1])
    jobs()


def test_periodic_tasks_come_from_beat_alone(deployment):
    url, sent = deployment.of("beat")[0].environment["GPUPORTAL_REDIS_URL"], []
    with redis.Redis.from_url(url, socket_timeout=60) as client, client.monitor() as monitor:
        while len(sent) < 2:
            if "workers.rescan" in (command := monitor.next_command()["command"]) and command.startswith("LPUSH"):
                sent.append(int(re.search(r"gen(\d+)@", command)[1]))
        assert client.exists("gpuportal:beat")
    assert sent == [deployment.of("beat")[0].child.pid] * 2


def test_a_job_runs_without_beat_redis_and_a_web_server(deployment, api):
    for service in ("web", "beat", "redis"):
        deployment.of(service)[0].child.stop(grace=0)
    assert requests.get(f"{deployment.url}/healthz", timeout=30).status_code == 503
    assert deployment.of("web")[0].is_healthy()
    job = api.submit("slurm", "open('out', 'w').write('made')", gpus=0)
    api.wait(job, "syncing")

    deployment.start("redis")
    api.wait(job, "succeeded")
    assert api.model(job) == {"out": b"made"}


@pytest.mark.full
def test_the_proxy_logs_no_secret(deployment, api):
    (web,) = deployment.of("web")
    web.child.stop(grace=0)
    link, headers = f"{deployment.url}/sign-in/still_good", {"Authorization": f"Bearer {api.token}"}
    assert requests.get(link, headers={**headers, "Referer": link}, timeout=60).status_code in (502, 503)
    wait_until(lambda: "/sign-in/..." in deployment.logs(), 30, "the proxy's entry")
    assert "still_good" not in deployment.logs() and api.token not in deployment.logs()
