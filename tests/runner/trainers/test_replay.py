"""A loader is brought back to its batch, or the replay says why not."""

import json
import os
import subprocess
import sys

import pytest

from tests.runner.trainers.runs import SCRIPTS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outcomes():
    environment = {**os.environ, "PYTHONPATH": str(SCRIPTS.parents[3])}
    done = subprocess.run([sys.executable, SCRIPTS / "replays.py"], env=environment, capture_output=True, timeout=180)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_within_the_budget_the_same_batches_follow(outcomes):
    for name in ("plain", "workers", "persistent", "calm", "sampler", "stream"):
        assert outcomes[f"{name} 600"]["doubt"] == "", name
        assert "x" in outcomes[f"{name} 600"]["same"], name


def test_a_loader_without_workers_needs_no_budget(outcomes):
    assert outcomes["plain 0"] == {"doubt": "", "same": ["index", "x"], "reads": 8}


def test_past_the_budget_workers_keep_the_order_and_a_stream_does_not(outcomes):
    assert [outcomes[f"{name} 0"]["same"] for name in ("workers", "persistent", "stream")] == [["index"], ["index"], []]
    assert "skipped unread" in outcomes["workers 0"]["doubt"]
    assert "fresh random states" in outcomes["persistent 0"]["doubt"]
    assert "fresh data order" in outcomes["stream 0"]["doubt"]


def test_no_other_batches_follow_in_silence(outcomes):
    assert "did not give the same batches" in outcomes["unseeded 600"]["doubt"]
    assert [name for name, outcome in outcomes.items() if "x" not in outcome["same"] and not outcome["doubt"]] == []
