"""Keras fits in the Pythons that a shell script starts."""

import pytest

from tests.runner.harness import SCRIPTS
from tests.runner.keras_checks import lines, told, warn

pytestmark = [pytest.mark.slow, pytest.mark.full]

TRAIN = """
    import os, random, sys, time, keras
    from shared import digest, x, y

    print("DRAW", random.random())
    name, rate = sys.argv[1], float(sys.argv[2])
    while "AFTER" in os.environ and name != os.environ["FIRST"] and not os.path.exists(os.environ["AFTER"]):
        time.sleep(0.02)

    def tell(epoch, logs):
        open("began", "w").close()
        print(f"{name} begins epoch {epoch + 1}")

    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(rate), "mse")
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_begin=tell), keras.callbacks.CSVLogger(f"{name}.csv")]
    model.fit(x, y, 16, 3, shuffle=False, callbacks=callbacks, verbose=0)
    with open(f"{name}.txt", "w") as result:
        result.write(f"{int(model.optimizer.iterations)} {digest(model.weights)}")
    """


def shell_job(make_job, script):
    files = {"code/train.py": TRAIN, "code/shared.py": SCRIPTS / "shared.py"}
    return make_job(script, entry="run.sh", interpreter="shell", files=files, checkpoint_epochs=100)


def test_pythons_that_train_in_turn_each_resume_their_own_checkpoint(make_job):
    script = """
        set -e
        python -c 'print("ready")'
        export PYTHONPATH=extra:$PYTHONPATH
        cd code
        python3 -c 'import os; print("PATH", os.environ["PYTHONPATH"].split(":")[0])'
        python train.py a 0.1 "$PWD"
        python train.py b 0.01 $$
        """
    job = shell_job(make_job, script)
    first = warn(job, "b begins epoch 3")
    assert (first.positions("checkpoint"), lines(first.log, "PATH")) == ([3, 5], ["PATH extra"])
    second = job.run()
    files = second.model_files()
    assert (second.positions("resumed"), second.positions("epoch")) == ([5], [6])
    assert [files[f"code/{name}.txt"].split()[0] for name in "ab"] == [b"18", b"18"]
    assert [len(files[f"code/{name}.csv"].split()) for name in "ab"] == [4, 4]
    assert files["code/a.txt"] == (first.working_folder / "code/a.txt").read_bytes() != files["code/b.txt"]
    assert lines(second.log, "DRAW") == lines(first.log, "DRAW")
    assert len(set(lines(first.log, "DRAW"))) == 2
    told(second, "goes on in `python train.py b 0.01")


def test_of_two_at_once_one_is_unprotected_and_never_gets_the_others_checkpoint(make_job):
    job = shell_job(make_job, "cd code\npython train.py a 0.1 &\npython train.py b 0.01 &\nwait\n")
    first = job.start(hold_at=("begins epoch 3", 1), AFTER="began", FIRST="a")
    first.wait_for_log("a begins epoch 3")
    first.wait_for_log("b begins epoch 3")
    assert (first.stop().positions("epoch"), first.positions("checkpoint")) == ([1, 2], [2])
    second = job.run(AFTER="b.txt", FIRST="b")  # the other one now reaches its fit first
    files = second.model_files()
    assert lines(second.log, ("a begins", "b begins")) == [*(f"b begins epoch {n}" for n in "123"), "a begins epoch 3"]
    assert [len(files[f"code/{name}.csv"].split()) for name in "ab"] == [4, 4]
    for start in (first, second):
        told(start, "`python train.py b 0.01` runs beside another Python that trains")
