"""A user at the account pages, with the account's loop running against a real sshd and Redis."""

import html
import re
import tempfile
from pathlib import Path

import pytest

from clusters import leases
from clusters.models import Account, Checkup, Cluster
from gpuportal.practice import tools
from gpuportal.practice.processes import wait_until
from gpuportal.practice.redis import Redis
from tests.login_node import LoginNode
from workers.loop import AccountLoop


class Researcher:
    """Does only what a browser can, and reads rows only to know when to look."""

    def __init__(self, person, cluster, whose="account"):
        self.person = person
        self.url = f"/clusters/{cluster.name}/{whose}"
        self._rows = Account.objects.filter(cluster=cluster, owner=person.user if whose == "account" else None)
        self.loop = None

    @property
    def account(self):
        return self._rows.get()

    @property
    def page(self):
        return html.unescape(self.person.page(self.url))

    @property
    def public_key(self):
        return re.search(r'id="public-key">([^<]+)', self.page)[1]

    @property
    def fingerprint(self):
        return re.search(r'name="fingerprint" value="([^"]+)', self.page)[1]

    def save(self, username, method="password", **fields):
        fields = {"username": username, "method": method, "work_root": "jobs", **fields}
        return html.unescape(self.person.browser.post(self.url, fields, follow=True).text)

    def press(self, button, **fields):
        return html.unescape(self.person.browser.post(f"{self.url}/{button}", fields, follow=True).text)

    def connect(self):
        self.press("connect")
        if not (self.loop and self.loop.is_alive()):
            self.start_worker()
        return self.settle()

    def trust(self, **fields):
        self.press("trust", fingerprint=self.fingerprint, **fields)
        return self.settle()

    def type(self, *answers):
        self.press("answer", question=re.search(r'name="question" value="(\w+)', self.page)[1], answer=answers)

    def answer(self, *answers):
        self.type(*answers)
        return self.settle()

    def settle(self):
        """The page, once it is the user's turn."""
        busy = Checkup.objects.filter(account__in=self._rows, reply_key="").exclude(stage="done")
        wait_until(lambda: not busy.exists(), 60, "a question or the results")
        return self.page

    @property
    def results(self):
        return {result["test"]: result["grade"] for result in self.account.checkup.results}

    def wait_for(self, text):
        wait_until(lambda: text in self.account.problem, 30, f"the problem to say {text!r}")

    def idle(self, rounds=5):
        """Let the loop go round, to show what it does not do."""
        done, round_ = [], self.loop._round
        self.loop._round = lambda: (round_(), done.append(1))
        wait_until(lambda: len(done) > rounds, 30, "the loop's rounds")
        del self.loop._round

    def start_worker(self):
        self.stop_worker()
        self.loop = AccountLoop(leases.acquire(self.account.pk))
        self.loop.start()

    def stop_worker(self):
        if loop := self.loop:
            loop.stop()
            loop.join()
            loop.lease.release()
            wait_until(lambda: not loop._side, 60, "the side threads")


@pytest.fixture(scope="session")
def running_node(tmp_path_factory):
    node = LoginNode(tmp_path_factory.mktemp("node")).start()
    yield node
    node.stop()


@pytest.fixture
def node(running_node):
    running_node.reset()
    host_key = (running_node.folder / "host_key").read_bytes()
    yield running_node
    running_node.tap("deny")
    (running_node.folder / "host_key").write_bytes(host_key)
    print(running_node.log[-3000:])  # shown if the test fails


@pytest.fixture(scope="session")
def running_redis():
    with tempfile.TemporaryDirectory() as home:
        redis = Redis(Path(home), tools.install_redis(print))
        redis.start()
        yield redis
        redis.stop()


@pytest.fixture
def redis(running_redis, settings):
    settings.REDIS_URL = f"unix://{running_redis.socket}"


@pytest.fixture
def cluster(registered):
    """Its port is closed, until `site` gives it the login node's."""
    cluster = Cluster.objects.create(name="site", scheduler="slurm", host="127.0.0.1", port=1, tick_seconds=1)
    cluster.environments.create(name="default")
    return cluster


@pytest.fixture
def site(cluster, node, redis, settings):
    settings.SCAN_SECONDS = settings.RETRY_SECONDS = settings.LOGIN_RETRY_SECONDS = 0.05
    cluster.port, cluster.host_key = node.port, node.host_key
    cluster.save()
    return cluster


@pytest.fixture
def visit(cluster):
    made = []

    def visit(person, whose="account"):
        made.append(Researcher(person, cluster, whose))
        return made[-1]

    yield visit
    for researcher in made:
        researcher.stop_worker()


@pytest.fixture
def me(visit, alice):
    return visit(alice)
