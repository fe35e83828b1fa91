"""The database tests again, and whole jobs, on a real PostgreSQL."""

import os
import subprocess
import sys

import pytest

from tests import databases
from tests.stack.harness import CLUSTERS, ROOT, Portal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def database_url():
    with databases.running() as url:
        yield url


# The long ones spend their time in scripts, shells and parsers, not in queries.
LONG = [f"tests/workers/test_{name}.py" for name in ("doctoring", "fetching", "keeping", "resuming", "trial_runs")]
LONG += [f"tests/jobs/test_{name}.py" for name in ("archives", "importing", "notebooks", "projects", "scripts")]
LONG += [f"tests/notifications/test_{name}.py" for name in ("mail", "news", "settings", "webhooks")]
SHORT = [
    f"tests/{name}" for name in ("clusters", "datasets", "jobs", "notifications/test_sending.py", "portal", "workers")
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "chosen",
    [[*SHORT, *(f"--ignore={path}" for path in LONG)], pytest.param(LONG, marks=pytest.mark.full)],
    ids=["short", "long"],
)
def test_the_database_tests_pass(database_url, chosen):
    environment = {**os.environ, "GPUPORTAL_TEST_DATABASE_URL": database_url}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", *chosen]
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-8000:]


def test_jobs_run_with_two_workers(database_url, tmp_path):
    portal = Portal(tmp_path, GPUPORTAL_DATABASE_URL=database_url)
    second = None
    try:
        api = portal.start().client("user")
        second = subprocess.Popen([*portal.program, "worker"], env=portal.environment)
        jobs = [api.submit(cluster, f"print({n})") for n in range(3) for cluster in CLUSTERS]
        assert [api.wait(job, "succeeded")["starts"] for job in jobs] == [1] * 6
        assert [api.log(job) for job in jobs] == ["0\n", "0\n", "1\n", "1\n", "2\n", "2\n"]
        assert not (portal.home / "portal.sqlite3").exists()
        assert "Traceback" not in portal.logs()
    finally:
        if second:
            second.kill()
            second.wait()
        portal.stop()
