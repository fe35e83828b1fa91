"""The database tests again, on a real PostgreSQL."""

import os
import subprocess
import sys

import pytest

from tests import databases
from tests.stack.harness import ROOT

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
