"""Resuming with a corrected script."""

import json

import pytest

from gpuportal.runner import checkpoints
from tests.runner.harness import SCRIPTS
from tests.runner.keras_checks import correct, lines, told, warn

pytestmark = pytest.mark.slow
SHARED = {"shared.py": SCRIPTS / "shared.py"}

CRASHES = """
    import keras
    from shared import digest, x, y

    class Crash(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            print("WEIGHTS", epoch, digest(model.weights))
            assert epoch != 3

    class Count(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            self.total, self.step = 0, 1

        def on_epoch_end(self, epoch, logs=None):
            self.total += self.step
            for name in ("notes.txt", "settings.txt"):
                with open(name, "a") as file:
                    file.write(str(epoch))

    model = keras.Sequential([keras.layers.Dense(8, name="hidden"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    count, log = Count(), keras.callbacks.CSVLogger("log.csv")
    history = model.fit(x, y, 16, 5, callbacks=[Crash(), count, log], verbose=2).history
    print("STEPS", int(model.optimizer.iterations), f"{float(model.optimizer.learning_rate):g}")
    print("COUNT", count.total, {name: len(values) for name, values in history.items()})
    """
UPLOADS = {**SHARED, "notes.txt": "kept ", "settings.txt": "wrong "}

TWO_CALLS = """
    import keras
    from shared import x, y

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    for epochs in (2, 3):
        history = model.fit(x, y, 16, epochs, verbose=2)
        print("STEPS", int(model.optimizer.iterations), f"{float(model.optimizer.learning_rate):g}", history.epoch)
    undefined
    """


@pytest.mark.full
def test_typical_corrections_just_work_and_a_warning_then_loses_nothing(make_job):
    job = make_job(CRASHES, files=UPLOADS, code="a")
    first = job.run()
    assert (first.result["exit_code"], first.positions("checkpoint")) == (1, [1, 2, 3])

    job.write_input("settings.txt", "right ")
    job.change_spec(checkpoint_epochs=100)
    correct(
        job,
        "b",
        CRASHES,
        ("assert epoch != 3", ""),
        ("[Crash(), count, log]", "[log, keras.callbacks.TerminateOnNaN(), count, Crash()]"),
        ("0, 1\n", "0, 10\n"),
        ("16, 5", "32, 7"),
        ('Adam(0.01), "mse"', 'Adam(0.002), "mse", metrics=["mae"]'),
    )
    second = warn(job, "Epoch 7/7")
    assert lines(second.log, "WEIGHTS 3") == lines(first.log, "WEIGHTS 3") != []
    assert (second.positions("resumed"), second.positions("checkpoint")) == ([3], [6])
    told(second, "epoch 7 instead of 5", "0.002, replaces the saved 0.01", "TerminateOnNaN", "mae", "settings.txt")

    third = job.run()
    files = third.model_files()
    assert (third.positions("epoch"), third.notices) == ([7], [])
    assert lines(third.log, ("STEPS", "COUNT")) == ["STEPS 30 0.002", "COUNT 43 {'loss': 7, 'mae': 7}"]
    assert (files["notes.txt"], files["settings.txt"]) == (b"kept 0123456", b"right 3456")
    header, *rows = (row.split(",") for row in files["log.csv"].decode().split())
    assert [row[header.index("mae")] == "NA" for row in rows] == [True] * 3 + [False] * 4


@pytest.mark.full
def test_another_model_fails_and_another_optimizer_starts_afresh_from_a_checkpoint_without_code(make_job):
    job = make_job(CRASHES, files=UPLOADS)
    first = job.run()
    newest = job.folder / "checkpoints/000003-0001"
    record = json.loads((newest / "state.json").read_text())
    old = {name: record[name] for name in ("format", "mark", "layout", "callbacks", "outputs", "best_files", "state")}
    del old["mark"]["turn"], old["mark"]["stopped"], old["outputs"]["uploads"]
    (newest / "state.json").write_text(json.dumps(old))
    (newest / "manifest.json").unlink()
    checkpoints.seal(newest, 3, 3, [])

    correct(job, "b", CRASHES, ("Dense(8", "Dense(9"))
    second = job.run()
    assert (second.status, second.events("epoch")) == (1, [])
    assert "hidden/kernel has shape (4, 8), and the model's has (4, 9). Resume with" in second.result["error"]

    dropout = ("keras.layers.Dense(1)", "keras.layers.Dropout(0.1), keras.layers.Dense(1)")
    correct(job, "c", CRASHES, ("assert epoch != 3", ""), ("Adam(0.01)", "Adagrad(0.5)"), dropout)
    third = job.run()
    assert lines(third.log, "WEIGHTS 3") == lines(first.log, "WEIGHTS 3")
    assert lines(third.log, ("STEPS", "COUNT")) == ["STEPS 12 0.5", "COUNT 5 {'loss': 5}"], third.story
    told(third, "The weights are restored, and the optimizer starts afresh")
    assert third.model_files()["settings.txt"] == b"wrong 34"


@pytest.mark.full
def test_finished_calls_go_on_or_stay_done_through_later_starts(make_job):
    job = make_job(TWO_CALLS, files=SHARED, code="a")
    assert job.run().result["exit_code"] == 1

    script = correct(job, "b", TWO_CALLS, ("(2, 3)", "(2, 5)"), ("0.01", "0.005"))
    second = job.evict("Epoch 5/5", checkpoint=6)
    assert (second.positions("resumed"), second.positions("epoch")) == ([5], [6])
    third = job.run()  # needs a checkpoint of the first script
    assert (lines(third.log, "STEPS"), third.notices) == (
        ["STEPS 12 0.005 [0, 1]", "STEPS 42 0.005 [0, 1, 2, 3, 4]"],
        [],
    )

    script = correct(job, "c", script, ("(2, 5)", "(3, 2)"))
    fourth = job.run()
    assert (fourth.positions("epoch"), lines(fourth.log, "STEPS")[-1]) == ([8, 9, 10], "STEPS 30 0.005 [0, 1]")
    told(fourth, "The calls after it are trained again")

    correct(job, "d", script, ("(3, 2)", "(1,)"), ("undefined", ""))
    fifth = job.run()
    assert (list(fifth.model_files()), fifth.events("epoch")) == (["model.keras"], [])
    told(fifth, "already reached epoch 3", "now ends after fit call 1")
