"""A warned job loses at most the batch under way, whatever its interval."""

import signal
import tarfile

import pytest

from gpuportal.runner import workdir
from gpuportal.runner.hook import packing
from tests.runner.harness import HELD, SCRIPTS
from tests.runner.keras_checks import lines, warn

SHARED = {"shared.py": SCRIPTS / "shared.py"}

ANSWERS_SIGTERM = """
    import os, signal, time, keras
    from shared import report, x, y

    class Pause(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            self.epoch = epoch

        def on_train_batch_end(self, batch, logs=None):
            if (self.epoch, batch) == (2, 1) and "PAUSE" in os.environ:
                print("paused")
                while not model.stop_training:
                    time.sleep(0.01)

        def on_train_end(self, logs=None):
            print("Last words", logs["loss"])

    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    if "PAUSE" in os.environ:  # a held script with a handler would be given minutes to end
        signal.signal(signal.SIGTERM, lambda *_: setattr(model, "stop_training", True))
    for epochs in (4, 1):
        report(model, model.fit(x, y, 16, epochs, shuffle=False, callbacks=[Pause()], verbose=0))
    print("STEPS", int(model.optimizer.iterations))
    """

LARGE = """
    import keras
    from shared import report, x, y

    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4,)), *(keras.layers.Dense(units) for units in (1700, 1700, 1))])
    model.compile(keras.optimizers.Adam(1e-5), "mse")
    report(model, model.fit(x, y, epochs=5, shuffle=False, verbose=2))
    """

SLOW_THIRD_EPOCH = """
    import os, threading, keras
    from shared import x, y

    def stall(epoch, logs):
        if epoch == 2:
            threading.Event().wait()

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(x, y, epochs=9, callbacks=[keras.callbacks.LambdaCallback(on_epoch_begin=stall)], verbose=0)
    """


@pytest.mark.slow
@pytest.mark.full
def test_a_warned_script_ends_like_an_uninterrupted_one_with_its_files(make_job):
    job = make_job(SCRIPTS / "callbacks.py", checkpoint_epochs=100)
    plain = job.run_plainly()[1]
    first, second, third = warn(job, "Epoch 5/50"), warn(job, "Epoch 6/50"), job.run()
    assert [start.positions("checkpoint") for start in (first, second, third)] == [[4], [5], [6]]
    assert lines(third.log, "RESULT") == lines(plain, "RESULT") != []
    assert first.notices + second.notices + third.notices == []


@pytest.mark.slow
@pytest.mark.full
def test_a_script_that_stops_on_sigterm_is_saved_at_that_batch_and_repeats_none(make_job):
    job = make_job(ANSWERS_SIGTERM, files=SHARED, checkpoint_epochs=100)
    plain = job.run_plainly()[1]
    first = job.start(PAUSE="1")
    first.wait_for_log("paused")
    assert [(event["position"], event["step"]) for event in first.stop().events("checkpoint")] == [(2, 2)]
    second = warn(job, "Last words")
    assert (second.positions("epoch"), second.positions("checkpoint")) == ([3, 4], [4])
    third = job.run()
    assert (third.positions("epoch"), lines(third.log, "STEPS")) == ([5], ["STEPS 30"]), third.story
    assert lines(third.log, ("RESULT", "Last")) == lines(plain, ("RESULT", "Last"))


@pytest.mark.slow
@pytest.mark.full
def test_a_large_standby_is_written_beside_training_from_a_copy(make_job):
    job = make_job(LARGE, files=SHARED, checkpoint_epochs=100)
    first = job.start(hold_at=("Epoch 4/5", 1))
    first.wait_for_log(HELD)
    standby = job.folder / "work/0001.runner/standby"
    first.wait_until(lambda: [path.name for path in standby.iterdir()] == ["000003-0001"], "the third standby")
    assert first.stop().positions("checkpoint") == [3]
    assert lines(job.run().log, "RESULT") == lines(job.run_plainly()[1], "RESULT") != []


@pytest.mark.slow
@pytest.mark.full
def test_an_interval_that_passes_in_mid_epoch_stores_the_epoch_before(make_job):
    job = make_job(SLOW_THIRD_EPOCH, files=SHARED, checkpoint_epochs=None, checkpoint_minutes=0.1)
    start = job.start()
    start.wait_until(lambda: 2 in start.positions("checkpoint"), "checkpoint 2")
    assert (start.stop(signal.SIGKILL).positions("epoch"), start.notices) == ([1, 2], [])


def test_files_that_have_not_changed_are_not_packed_again(tmp_path):
    folder, target, contents = tmp_path / "work", tmp_path / "outputs.tar", []
    folder.mkdir()

    def pack(**files):
        for name, text in files.items():
            (folder / name).write_text(text)
        listing = {**workdir.files(folder), "best": [4, 1]}  # written long ago, as far as its stamp says
        packing.pack(folder, listing, {"log"}, target, contents)
        with tarfile.open(target) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}

    assert pack(best="same", log="1", gone="x") == {"best": b"same", "log": b"1", "gone": b"x"}
    (folder / "gone").unlink()
    assert pack(best="read", log="2") == {"best": b"same", "log": b"2"}
