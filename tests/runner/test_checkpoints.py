"""When checkpoints are made, and which one a start resumes from."""

import hashlib
import json
import signal

import pytest

from gpuportal.runner import checkpoints
from tests.runner.harness import SCRIPTS

FAILS_IN_EPOCH_4 = """
    import keras, numpy

    def fail(epoch, logs):
        if epoch == 3:
            raise RuntimeError("diverged")

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    failing = keras.callbacks.LambdaCallback(on_epoch_begin=fail)
    model.fit(numpy.ones((8, 2)), numpy.full(8, numpy.nan), epochs=9, callbacks=[failing], verbose=0)
    """


def store(root, name, needs=()):
    folder = root / name
    folder.mkdir()
    (folder / "weights.npz").write_bytes(b"weights")
    checkpoints.seal(folder, 1, int(name[:6]), list(needs))
    return folder


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("weights.npz", b"weighty", "does not match its checksum"),
        ("weights.npz", b"", "does not match its checksum"),
        ("weights.npz", None, "is missing"),
        ("manifest.json", b'{"format": 1, "ep', "cannot be read"),
        ("manifest.json", b"[]", "cannot be read"),
        ("manifest.json", b'{"format": 2}', "format 2"),
        ("manifest.json", None, "cannot be read"),
    ],
)
def test_a_damaged_checkpoint_is_passed_over(tmp_path, name, content, reason):
    older, newer = store(tmp_path, "000009-0001"), store(tmp_path, "000010-0001")
    (newer / name).unlink()
    if content is not None:
        (newer / name).write_bytes(content)
    choice = checkpoints.choose([tmp_path])
    assert (choice.chain, list(choice.passed_over)) == ([older], [newer.name])
    assert reason in choice.passed_over[newer.name]


def test_a_checkpoint_is_only_as_sound_as_those_that_it_needs(tmp_path):
    early, end = store(tmp_path, "000001-0001"), store(tmp_path, "000002-0001")
    later = store(tmp_path, "000003-0002", needs=[end.name])
    assert checkpoints.choose([tmp_path]).chain == [end, later]
    (end / "weights.npz").unlink()
    assert checkpoints.choose([tmp_path]).chain == [early]


def test_starting_over_is_never_silent(make_job):
    job = make_job("open('out', 'w')")
    (store(job.folder / "checkpoints", "000001-0001") / "weights.npz").unlink()
    assert "starts from the beginning" in job.run().notices[-1]


def test_a_script_that_never_reaches_its_checkpoint_has_not_succeeded(make_job):
    job = make_job("open('out', 'w')")
    store(job.folder / "checkpoints", "000001-0001")
    result = job.run().result
    assert (result["exit_code"], result["model"]) == (0, None)
    assert "without reaching the training" in result["error"]


@pytest.mark.slow
@pytest.mark.full
def test_a_corrupt_checkpoint_falls_back_and_one_that_does_not_fit_is_an_error(make_job):
    job = make_job(SCRIPTS / "arrays.py", checkpoint_epochs=2)
    job.evict("Epoch 6/6", checkpoint=4, number=signal.SIGKILL)
    assert job.checkpoints() == ["000002-0001", "000004-0001"]
    newest = job.folder / "checkpoints/000004-0001"
    for file in json.loads((newest / "manifest.json").read_text())["files"]:
        assert hashlib.sha256((newest / file["path"]).read_bytes()).hexdigest() == file["sha256"]
    (newest / "weights.npz").write_bytes(b"cut short")

    second = job.evict("Epoch 5/6", checkpoint=4)
    assert (second.positions("resumed"), second.positions("epoch")) == ([2], [3, 4])
    assert "000004-0001 was passed over" in second.notices[0]

    job.write_input("train.py", (SCRIPTS / "arrays.py").read_text().replace("Dense(8", "Dense(9"))
    third = job.run()
    assert (third.status, third.result["model"], third.events("epoch")) == (1, None, [])
    assert "000004-0002 does not fit the model" in third.result["error"]
    assert "shape (4, 8), and the model's has (4, 9)" in third.log


@pytest.mark.slow
@pytest.mark.full
def test_a_failed_fit_leaves_its_plain_traceback_and_the_checkpoints_due_by_the_clock(make_job):
    job = make_job(FAILS_IN_EPOCH_4, checkpoint_epochs=None, checkpoint_minutes=1e-9)
    start = job.run()
    exit_code, plain = job.run_plainly()
    assert (start.result["exit_code"], start.result["model"]) == (exit_code, None) == (1, None)
    assert start.log.partition("Traceback")[2] == plain.partition("Traceback")[2] != ""
    assert start.positions("checkpoint") == [0, 1, 1, 2, 2, 3]  # after the one batch of each epoch, and at its end
    assert start.events("epoch")[0]["metrics"] == {"loss": None}


@pytest.mark.slow
@pytest.mark.full
def test_a_fit_shorter_than_the_interval_is_saved_at_its_end_and_never_repeated(make_job):
    job = make_job(SCRIPTS / "arrays.py", checkpoint_epochs=None, checkpoint_minutes=60)
    first = job.evict("RESULT history", checkpoint=6)
    assert job.checkpoints() == ["000006-0001"]
    second = job.run()
    assert (second.events("epoch"), list(second.model_files())) == ([], ["model.keras"])
    assert first.log[first.log.index("RESULT weights") : first.log.index("RESULT history")] in second.log
