"""The bundled example, as a new user first runs it."""

import pytest

from tests.runner.harness import HERE


@pytest.mark.slow
@pytest.mark.full
def test_the_example_trains_twenty_epochs_to_over_95_percent(make_job):
    start = make_job(HERE.parents[1] / "examples/train_digits.py", checkpoint_epochs=5).run()
    assert list(start.model_files()) == ["model.keras"]
    assert start.positions("epoch") == list(range(1, 21))
    assert start.positions("checkpoint") == [5, 10, 15, 20]
    assert {(event["epochs"], event["steps"]) for event in start.events("progress")} == {(20, 203)}
    assert float(start.log.rpartition("Test accuracy:")[2]) > 0.95
    assert start.notices == []
