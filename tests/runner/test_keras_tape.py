"""TensorFlow's hidden state in a script's own loop."""

import sys

import pytest

from tests.runner.harness import SCRIPTS
from tests.runner.keras_checks import lines

pytestmark = [pytest.mark.slow, pytest.mark.full]


def resumed_twice(job):
    starts = [job.evict("Epoch 3/5", checkpoint=2), job.evict("Epoch 5/5", checkpoint=4), job.run()]
    verdicts = {(event["level"], event["reason"]) for start in starts for event in start.events("protection")}
    assert (verdicts, starts[2].positions("resumed")) == ({("exact", "")}, [4]), starts[2].story
    return lines(starts[2].log, "RESULT")


@pytest.mark.parametrize("is_old", [False, True])
def test_shuffles_and_noise_go_on_where_they_were(make_job, request, is_old):
    job = make_job(SCRIPTS / "tape.py", python=request.getfixturevalue("old_tensorflow") if is_old else sys.executable)
    assert resumed_twice(job) == lines(job.run_plainly()[1], "RESULT") != []


def test_an_unseeded_loop_ends_as_an_uninterrupted_job_does(make_job):
    whole, evicted = (make_job(SCRIPTS / "tape.py", arguments=["unseeded"]) for _ in range(2))
    assert resumed_twice(evicted) == lines(whole.run().log, "RESULT") != []
