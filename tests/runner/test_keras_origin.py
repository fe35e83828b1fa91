"""A new job that starts from another job's model or checkpoint."""

import shutil

import pytest

from tests.runner.harness import SCRIPTS, Job
from tests.runner.keras_checks import lines, told

pytestmark = pytest.mark.slow

TRAIN = """
    import keras
    from shared import digest, x, y

    layers = [keras.layers.Dense(8, name="hidden"), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.SGD(0.01), "mse")
    # before
    def tell(epoch, logs):
        print("BEGINS", epoch, digest(model.weights), int(model.optimizer.iterations))

    model.fit(x, y, 16, 3, callbacks=[keras.callbacks.LambdaCallback(on_epoch_begin=tell)], verbose=0)
    print("ENDS", digest(model.weights), int(model.optimizer.iterations))
    """
SHARED = {"shared.py": SCRIPTS / "shared.py"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    start = Job(tmp_path_factory.mktemp("origin"), TRAIN, files=SHARED).run()
    assert list(start.model_files()) == ["model.keras"]
    return start


def job_from(make_job, start, kind, script):
    name = "model.tar.gz" if kind == "model" else "000003-0001"
    job = make_job(script, files=SHARED, origin={"kind": kind, "paths": [f"origin/{name}"], "label": f"job 7's {kind}"})
    if kind == "model":
        shutil.copy(start.folder / name, job.folder / "origin")
    else:
        shutil.copytree(start.folder.parents[1] / "checkpoints" / name, job.folder / "origin" / name)
    return job


def weights_of(start):
    return lines(start.log, "ENDS")[0].split()[1]


@pytest.mark.parametrize("kind", ["model", pytest.param("checkpoint", marks=pytest.mark.full)])
def test_an_unchanged_script_fine_tunes_with_a_fresh_optimizer(make_job, trained, kind):
    start = job_from(make_job, trained, kind, TRAIN).run()
    assert lines(start.log, "BEGINS 0") == [f"BEGINS 0 {weights_of(trained)} 0"], start.story
    assert lines(start.log, "ENDS")[0].split()[1:] != [weights_of(trained), "18"]
    assert (lines(start.log, "ENDS")[0].split()[2], list(start.model_files())) == ("18", ["model.keras"])
    told(start, f"got the weights of job 7's {kind}")
    assert len(start.notices) == 1


@pytest.mark.full
def test_code_before_a_resumed_fit_sees_the_same_weights(make_job, trained):
    predict = "print('BEFORE', len(model.predict((x[n : n + 8],) for n in (0, 8, 16))), digest(model.weights))"
    job = job_from(make_job, trained, "model", TRAIN.replace("# before", predict))
    first = job.evict("BEGINS", times=3, checkpoint=2)
    assert lines(first.log, "BEFORE") == [f"BEFORE 24 {weights_of(trained)}"], first.story
    second = job.run()
    assert lines(second.log, "BEFORE") == lines(first.log, "BEFORE")
    assert (second.positions("epoch"), second.notices) == ([3], [])


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "old", "new", "reason"),
    [
        ("checkpoint", "Dense(8", "Dense(9", "hidden/kernel has shape (4, 8), and the model's has (4, 9)"),
        ("model", "Dense(8", "Dense(9", "hidden/kernel of shape (4, 9), but has layers/"),
        ("model", "Dense(1)]", "Lambda(lambda x: x[:, :1])]", "no place for its layers/dense_1/vars/0 of shape (8, 1)"),
    ],
)
def test_weights_that_do_not_fit_fail_the_job(make_job, trained, kind, old, new, reason):
    start = job_from(make_job, trained, kind, TRAIN.replace(old, new)).run()
    assert (start.status, start.events("epoch")) == (1, [])
    assert reason in start.result["error"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "loading", "method"),
    [
        ("model", "model = keras.models.load_model('model.keras')", "load_model"),
        (
            "checkpoint",
            "import os, numpy; saved = numpy.load(os.environ['GPUPORTAL_START_FROM'] + '/weights.npz'); "
            "model.build(x.shape); model.set_weights([saved[name] for name in saved.files])",
            "set_weights",
        ),
    ],
    ids=["model", "checkpoint"],
)
def test_a_script_that_loads_weights_is_left_alone(make_job, trained, kind, loading, method):
    start = job_from(make_job, trained, kind, TRAIN.replace("# before", loading)).run()
    assert lines(start.log, "BEGINS 0")[0].split()[2] == weights_of(trained), start.story
    assert [f"calls {method} itself" in text for text in start.notices] == [True]


def test_weights_that_are_never_used_are_mentioned(make_job, trained):
    start = job_from(make_job, trained, "model", "open('out', 'w')").run()
    told(start, "did not use the weights of job 7's model")
