"""Keras scripts that checkpoint themselves and exit 85."""

import pytest

from tests.runner.harness import SCRIPTS
from tests.runner.keras_checks import lines, predictions, told, warn

pytestmark = pytest.mark.slow


@pytest.mark.full
@pytest.mark.parametrize("where", ["after", "inside"])
def test_every_epoch_is_trained_once_through_rounds_and_an_eviction(make_job, tmp_path, where):
    job = make_job(SCRIPTS / "exits_85.py", arguments=[where], checkpoint_epochs=100)
    first = warn(job, "After 30 steps")
    assert (first.positions("epoch"), job.checkpoints()[-1]) == ([1, 2, 3, 4, 5], "000005-0001-0001"), first.story
    second = job.run()
    files = second.model_files()
    assert (second.positions("resumed"), second.positions("epoch")) == ([5], [6, 7, 8, 9])
    assert lines(second.log, "STEPS") == ["STEPS 54"]
    assert (sorted(files), files["epochs.txt"]) == (["epochs.txt", "model.keras", "model.last.keras"], b"6")
    told(second, "model.last.keras is the model as it ended")
    if where == "inside":
        assert predictions(files["model.last.keras"], tmp_path) == lines(second.log, "PREDICTS")


@pytest.mark.full
@pytest.mark.parametrize("where", ["after", "inside"])
def test_every_epoch_is_trained_once_through_rounds_without_chirp(make_job, where):
    start = make_job(SCRIPTS / "exits_85.py", arguments=[where], checkpoint_epochs=2).run_without_chirp()
    assert start.model_files()["epochs.txt"] == b"6"
    assert (sorted(set(start.positions("epoch"))), lines(start.log, "STEPS")) == ([*range(1, 10)], ["STEPS 54"])
