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


EVERY = [f"tests/{name}" for name in ("storage", "clusters", "datasets", "jobs", "notifications", "portal", "signin")]
EVERY += ["tests/workers", "tests/properties/test_states.py"]
# CI leaves out those that spend their time in scripts, shells and parsers, not in queries.
LONG = [f"tests/workers/test_{name}.py" for name in ("doctoring", "fetching", "keeping", "resuming", "trial_runs")]
LONG += [f"tests/jobs/test_{name}.py" for name in ("archives", "importing", "notebooks", "projects", "scripts")]
LONG += [f"tests/notifications/test_{name}.py" for name in ("mail", "news", "settings", "webhooks")]
SAMPLE = [*EVERY[:-1], *(f"--ignore={path}" for path in LONG)]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("one_case", ["1", pytest.param("", marks=pytest.mark.full)], ids=["sample", "whole"])
def test_the_database_tests_pass(database_url, one_case):
    environment = {**os.environ, "GPUPORTAL_TEST_DATABASE_URL": database_url, "GPUPORTAL_TEST_ONE_CASE": one_case}
    chosen = SAMPLE if one_case else EVERY
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", *chosen]
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-8000:]
