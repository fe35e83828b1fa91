"""The hook times the steps of real trainings, and tells the wait for data from the rest."""

import collections
import sys
from pathlib import Path

import pytest

from tests.runner.keras_checks import lines

SCRIPTS = Path(__file__).parent / "scripts"
PAUSE = 0.04
SUMS = (
    "seconds",
    "steps",
    "step_seconds",
    "data_seconds",
    "saving_seconds",
    "script_saving_seconds",
    "summary_seconds",
)
PASSES = """
    import time
    import gpuportal

    for call in range(2):
        for epoch in gpuportal.epochs(4):
            time.sleep(0.05 if epoch else 0.5)
    """


def calls(start):
    """Each call's sums."""
    assert start.status == 0, start.story
    assert not [text for text in start.notices if "could not" in text]
    sums = collections.defaultdict(collections.Counter)
    for event in start.events("pace"):
        assert (event["data_seconds"] or 0) <= event["step_seconds"] <= event["seconds"]
        sums[event["call"]].update({name: event[name] or 0 for name in SUMS})
    return list(sums.values())


def test_a_loop_without_a_loader_is_timed_by_its_passes_after_the_first(make_job):
    start = make_job(PASSES, sample_seconds=0.1).run()

    assert [call["steps"] for call in calls(start)] == [3, 3]
    for call in calls(start):
        assert 0.15 <= call["step_seconds"] <= call["seconds"] - 0.5 - call["saving_seconds"] + 0.001
        assert call["saving_seconds"] > 0
    assert {(each["unit"], each["step"], each["data_seconds"]) for each in start.events("pace")} == {
        ("epoch", None, None)
    }
    assert start.events("pace")[-1]["epoch"] == 4


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("way", ["loop", "lightning", "trainer"])
def test_pytorch_steps_hold_their_wait_and_no_validation(make_job, way):
    start = make_job(SCRIPTS / "torch_inputs.py", arguments=[way], sample_seconds=0.3).run()

    (call,) = calls(start)
    assert (call["steps"], {each["unit"] for each in start.events("pace")}) == (11, {"step"})
    assert 9 * PAUSE <= call["data_seconds"] <= call["step_seconds"] - 11 * PAUSE
    assert call["seconds"] - call["step_seconds"] >= 12 * 4 * PAUSE
    assert min(call["saving_seconds"], call["script_saving_seconds"], call["summary_seconds"]) > 0
    assert start.events("protection")[-1]["level"] == "exact"


@pytest.fixture(params=["Keras 3", pytest.param("Keras 2.6", marks=pytest.mark.full)])
def python(request):
    return sys.executable if request.param == "Keras 3" else request.getfixturevalue("old_tensorflow")


@pytest.mark.slow
@pytest.mark.full
def test_keras_waits_for_a_slow_input_unless_it_keeps_up_and_trains_as_it_would_untimed(make_job, python):
    cases = ["pipeline", "sequence", "several", "prefetched", "extras", "deterministic"]
    job = make_job(SCRIPTS / "keras_inputs.py", arguments=cases, python=python, sample_seconds=0.3)
    start = job.run()

    *starved, prefetched, extras = calls(start)[:5]
    for call in starved:
        assert call["steps"] >= 14
        assert call["data_seconds"] > max(0.4 * call["step_seconds"], 4 * PAUSE), starved
    assert 0 < prefetched["data_seconds"] < 0.15 * prefetched["step_seconds"]
    assert extras["seconds"] - extras["step_seconds"] > 2 * (0.5 + 8 * PAUSE)
    assert min(extras["saving_seconds"], extras["script_saving_seconds"], extras["summary_seconds"]) > 0
    assert lines(start.log, "RESULT") == lines(job.run_plainly()[1], "RESULT") != []


@pytest.mark.slow
@pytest.mark.full
def test_a_keras_resume_is_exact_and_times_no_replayed_step(make_job, python):
    script = (SCRIPTS / "keras_inputs.py").read_text().replace("epochs=2, verbose=0", "epochs=3, verbose=2")
    job = make_job(script, arguments=["several"], python=python, sample_seconds=0.1)
    job.evict("Epoch 3/3", checkpoint=2)
    start = job.run()

    assert [call["steps"] for call in calls(start)] == [6]
    assert {each["epoch"] for each in start.events("pace")} == {3}
    assert start.events("protection")[-1]["level"] == "exact"
    assert lines(start.log, "RESULT") == lines(job.run_plainly()[1], "RESULT") != []


@pytest.mark.slow
@pytest.mark.full
def test_a_tape_loop_has_steps_in_its_first_epoch_and_they_hold_no_validation(make_job, python):
    start = make_job(SCRIPTS / "tape_inputs.py", python=python, sample_seconds=0.1).run()

    assert [call["steps"] for call in calls(start)] == [5, 5], start.story
    for call in calls(start):
        assert 4 * PAUSE <= call["data_seconds"] < 1
    assert {each["unit"] for each in start.events("pace")} == {"step"}


@pytest.mark.slow
@pytest.mark.full
def test_torch_compile_traces_none_of_the_runner(make_job):
    job = make_job(SCRIPTS / "compiling.py", sample_seconds=0.1)
    start, (_, plain) = job.run(), job.run_plainly()

    assert [call["steps"] for call in calls(start)] == [3]  # not the first, nor a pass's last, whose end is unseen
    assert lines(start.log, "TRACED") == lines(plain, "TRACED") != [], start.story
    assert start.log.count("Warning") == plain.count("Warning"), start.story
