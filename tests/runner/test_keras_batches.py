"""Whole jobs that are saved in mid-epoch, replay their input, or resume by themselves."""

import json
import signal

import pytest

from gpuportal.runner import checkpoints
from tests.runner.harness import SCRIPTS
from tests.runner.keras_checks import correct, lines, told

pytestmark = [pytest.mark.slow, pytest.mark.full]

SHARED = {"shared.py": SCRIPTS / "shared.py"}

# From the batch in $SLOW_FROM on, it reads slowly, so that a test has time to signal it.
READS_SLOWLY = """
    import os, time, numpy as np, keras
    from shared import report, x, y

    def batches():
        for number in range(10**6):
            if number >= int(os.environ.get("SLOW_FROM", 10**6)):
                print("reading slowly", number)
                time.sleep(0.3)
            picked = np.random.randint(96, size=16)
            yield x[picked], y[picked]

    losses = []
    keep = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: losses.append(logs["loss"]))
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    report(model, model.fit(batches(), steps_per_epoch=200, epochs=3, callbacks=[keep], verbose=2))
    print("RESULT", len(losses), sum(losses))
    """

RESUMES_ALONE = """
    import os, pathlib, keras
    from shared import x, y

    counter = pathlib.Path(os.environ["KEPT"]) / "epochs"
    done = int(counter.read_text()) if counter.exists() else 0
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    note = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: counter.write_text(str(epoch + 1)))
    model.fit(x, y, epochs=5, initial_epoch=done, callbacks=[note], verbose=2)
    print("STEPS", int(model.optimizer.iterations))
    """


def places(start, kind):
    return [(event["position"], event["step"]) for event in start.events(kind)]


def test_a_warning_saves_at_the_batch_and_one_during_the_replay_loses_nothing(make_job):
    job = make_job(READS_SLOWLY, files=SHARED, checkpoint_epochs=100)
    first = job.start(SLOW_FROM="300")
    first.wait_for_log("reading slowly 303")
    ((position, step),) = places(first.stop_everything(), "checkpoint")
    assert position == 1 and 100 <= step < 200

    second = job.start(SLOW_FROM="20")
    second.wait_for_log("reading slowly 22")
    assert (second.stop().events("checkpoint"), second.events("progress"), lines(second.log, "Epoch")) == ([], [], [])

    third = job.run()
    assert (places(third, "resumed"), third.positions("epoch"), third.notices) == ([(1, step)], [2, 3], [])
    assert lines(third.log, "Epoch") == ["Epoch 2/3", "Epoch 3/3"]
    assert lines(third.log, "RESULT") == lines(job.run_plainly()[1], "RESULT") != []
    assert [(each["level"], each["method"], each["place"]) for each in third.events("protection")] == [
        ("exact", "keras", "train.py:18")
    ]


def test_an_interval_in_minutes_saves_in_mid_epoch_and_a_correction_begins_that_epoch_again(make_job):
    job = make_job(READS_SLOWLY, files=SHARED, checkpoint_epochs=None, checkpoint_minutes=0.02, code="first")
    first = job.start(SLOW_FROM="250")
    first.wait_until(lambda: any(position and step for position, step in places(first, "checkpoint")), "a batch")
    first.stop(signal.SIGKILL)
    correct(job, "second", READS_SLOWLY, ("steps_per_epoch=200", "steps_per_epoch=20"))
    second = job.run()
    assert (second.status, second.positions("epoch")) == (0, [2, 3]), second.story
    told(second, "from the middle of epoch 2")
    assert second.events("protection")[-1]["level"] == "inexact"


def test_a_script_that_resumes_by_itself_is_not_resumed_twice(make_job, tmp_path):
    job = make_job(RESUMES_ALONE, files=SHARED)
    job.evict("Epoch 4/5", checkpoint=3, KEPT=str(tmp_path))
    second = job.run(KEPT=str(tmp_path))
    assert (second.status, lines(second.log, "STEPS")) == (0, ["STEPS 6"]), second.story
    assert second.events("protection")[-1]["method"] == "own"


def test_a_checkpoint_from_before_the_replay_resumes_and_is_not_called_exact(make_job):
    job = make_job(SCRIPTS / "arrays.py")
    name = job.evict("Epoch 4/6", checkpoint=3).names("checkpoint")[-1]
    folder = job.folder / "checkpoints" / name
    record = json.loads((folder / "state.json").read_text())
    state = dict(record["state"]["dict"])
    del state["course"], state["reach"]
    state["random"]["dict"] = [pair for pair in state["random"]["dict"] if pair[0] != "tensorflow"]
    (folder / "state.json").write_text(json.dumps({**record, "state": {"dict": list(state.items())}}))
    (folder / checkpoints.MANIFEST).unlink()
    checkpoints.seal(folder, 3, 3, [])
    second = job.run()
    assert lines(second.log, "RESULT") == lines(job.run_plainly()[1], "RESULT") != []
    assert "older runner" in second.events("protection")[-1]["reason"]


@pytest.mark.full
def test_a_second_warning_in_the_same_epoch_saves_at_its_batch_too(make_job):
    job = make_job(READS_SLOWLY, files=SHARED, checkpoint_epochs=100)
    saved = []
    for slow_from in (230, 300):
        start = job.start(SLOW_FROM=str(slow_from))
        start.wait_for_log(f"reading slowly {slow_from + 5}")
        saved += places(start.stop_everything(), "checkpoint")
    assert (1, 0) < saved[0] < saved[1] < (2, 0)
