"""Scripts of many shapes end, after an eviction, as they do under plain Python."""

from signal import SIGKILL, SIGTERM

import pytest

from tests.runner.harness import SCRIPTS
from tests.runner.keras_checks import lines, predictions

pytestmark = pytest.mark.slow


def case(script, number, text, position, last, *, times=1):
    return pytest.param(script, number, text, times, position, last, id=script, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("script", "number", "text", "times", "position", "last"),
    [
        case("callbacks", SIGTERM, "Epoch 5/50", 4, 6),
        case("fine_tuning", SIGKILL, "Epoch 6/8", 5, 8),
        case("arrays", SIGTERM, "Epoch 4/6", 3, 6),
        case("tf_data", SIGKILL, "Epoch 5/6", 4, 6),
        case("generators", SIGTERM, "Epoch 4/6", 5, 8),
        case("subclassed", SIGKILL, "Epoch 4/6", 3, 6),
        case("gan", SIGTERM, "Epoch 4/6", 3, 6),
        case("folds", SIGKILL, "Epoch 2/3", 7, 9, times=3),
        case("fit_in_a_loop", SIGTERM, "Epoch 4/6", 3, 6),
        case("text", SIGTERM, "Epoch 4/6", 3, 6),
    ],
)
def test_a_resumed_script_ends_like_an_uninterrupted_one(
    make_job, tmp_path, script, number, text, times, position, last
):
    job = make_job(SCRIPTS / f"{script}.py")
    exit_code, plain = job.run_plainly()
    assert exit_code == 0, plain

    first = job.evict(text, times=times, checkpoint=position, number=number)
    assert (first.result, first.notices) == (None, [])
    second = job.run()
    files = second.model_files()
    assert second.positions("resumed") == [position]
    assert second.positions("epoch") == list(range(position + 1, last + 1))
    assert lines(second.log, "RESULT") == lines(plain, "RESULT") != []
    assert ("model.generator.keras" if script == "gan" else "model.keras") in files, second.story
    if expected := lines(second.log, "PREDICTS"):
        assert predictions(files["model.keras"], tmp_path) == expected


@pytest.mark.full
def test_a_model_that_needs_the_scripts_code_comes_with_its_weights_and_a_notice(make_job):
    start = make_job(
        """
        import keras, numpy

        class Double(keras.layers.Layer):
            def call(self, inputs):
                return inputs * 2

        model = keras.Sequential([keras.Input((2,)), Double(), keras.layers.Lambda(lambda x: x), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(numpy.ones((8, 2)), numpy.ones(8))
        """
    ).run()
    assert list(start.model_files()) == ["model.keras", "model.weights.h5"]
    assert "the script's own code (Double, a lambda)" in start.notices[0]


@pytest.mark.full
def test_an_unseeded_split_and_a_best_file_with_a_pattern_survive_an_eviction(make_job):
    job = make_job(
        """
        import os, tempfile, time, keras, tensorflow as tf

        rows = tf.data.Dataset.range(64)
        fixed, other = (rows.shuffle(64, reshuffle_each_iteration=False) for _ in range(2))
        orders = [[int(row) for row in data] for data in (fixed, other, rows)]
        print("SPLIT", orders[0], orders[0] != orders[1] != orders[2])

        folders = [f"runs/[{time.time()}]", tempfile.mkdtemp(dir="..")]
        os.makedirs(folders[0])
        never_again = {"save_best_only": True, "monitor": "loss", "mode": "max"}
        savers = [keras.callbacks.ModelCheckpoint(f + "/best-{epoch:02d}.keras", **never_again) for f in folders]
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(tf.ones((8, 1)), tf.fill((8,), 9.0), epochs=4, callbacks=savers)
        print("BEST", [os.listdir(folder) for folder in folders])
        """
    )
    first, second = job.evict("Epoch 3/4", checkpoint=2), job.run()
    assert lines(second.log, "SPLIT") == lines(first.log, "SPLIT")
    assert lines(second.log, "SPLIT")[0].endswith("True")
    assert lines(second.log, "BEST") == ["BEST [['best-01.keras'], ['best-01.keras']]"]
