"""Trial runs of real scripts: the real runner in the job's folder, with no scheduler, and the report that follows."""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import time

import psutil
import pytest

from clusters.models import Cluster
from gpuportal.practice import tools
from gpuportal.runner import bundle
from gpuportal.schedulers.values import Cause
from tests.people import upload
from tests.runner.harness import QUIET_TENSORFLOW, is_gone, wait_for
from tests.workers.conftest import Run
from workers import spec

MODEL = """
import os, random, sys, time
class Model:
    weight = 0.0
    def backward(self, seconds=0.02):
        time.sleep(seconds)
        self.weight += random.random()
model = Model()
"""
LOOP = f"""{MODEL}
for epoch in range(100_000):
    print(f"epoch {{epoch}} in {{os.path.basename(os.getcwd())}}")
    model.backward()
"""
EXITS_85 = """
import pathlib, sys, time
state = pathlib.Path("state")
count = int(state.read_text()) if state.exists() else 0
print("from", count)
state.write_text(str(count + 1))
time.sleep(0.2)
sys.exit(85)
"""
SAVES_WHEN_WARNED = """
import pathlib, signal, sys, time
state = pathlib.Path("state")
print("from", state.read_text() if state.exists() else "nothing")
def save(*_):
    state.write_text(f"saved at {time.time()}")
    sys.exit(85)
signal.signal(signal.SIGTERM, save)
time.sleep(600)
"""
KERAS = """
import time, keras, numpy
x = numpy.random.normal(size=(40_000, 4)).astype("float32")
model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
model.compile("adam", "mse")
crawl = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: time.sleep(0.05))
model.fit(x, x.sum(1), batch_size=4, epochs=50, verbose=0, callbacks=[crawl])
"""
TORCH = """
import torch
net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
adam = torch.optim.Adam(net.parameters())
loader = torch.utils.data.DataLoader(torch.randn(800, 4), batch_size=8, shuffle=True)
for epoch in range(1_000_000):
    for batch in loader:
        adam.zero_grad()
        loss = net(batch).square().mean()
        loss.backward()
        adam.step()
"""
LIGHTNING = """
import time, lightning, torch
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch, index):
        time.sleep(0.05)
        return self.layer(batch).square().mean()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
loader = torch.utils.data.DataLoader(torch.randn(40_000, 4), batch_size=4, shuffle=True)
lightning.Trainer(max_epochs=50, logger=False, enable_progress_bar=False).fit(Net(), loader)
"""


class Trial(Run):
    def __init__(self, person, script, patience, **fields):
        super().__init__(person, script=upload(content=script), trial="true", **fields)
        written = json.loads(spec.render(self.sent, "shared"))
        written["trial"].update({"train_seconds": 0.2, **patience})
        (self.folder / "spec.json").write_text(json.dumps(written))
        self.write("inputs/train.py", script.encode())
        self.write("gpuportal-runner.pyz", bundle.build())
        self.process = None

    def start(self, python=sys.executable, **environment):
        command = [python, "gpuportal-runner.pyz", "spec.json"]
        self.process = subprocess.Popen(command, cwd=self.folder, env=os.environ | QUIET_TENSORFLOW | environment)
        return self

    def end(self):
        self.status = self.process.wait(400)
        self.sync()
        self.report = self.person.get(f"jobs/{self.job_id}").json()["trial"]
        self.results = {check["name"]: check["result"] for check in self.report["checks"]}
        self.reasons = {check["name"]: check["reason"] for check in self.report["checks"]}
        print(self.log.decode()[-2000:], json.dumps(self.report, indent=1))
        return self

    def outcome(self, *checks):
        return (self.job.state, self.report["verdict"], *(self.results[name] for name in checks))


@pytest.fixture
def trial(alice):
    made = []

    def make(script, patience=None, **fields):
        made.append(Trial(alice, script, patience or {}, **fields))
        return made[-1]

    yield make
    for each in made:
        each.process.kill()
        each.process.wait()
        for link in each.links.values():
            link.close()


def test_a_loop_trains_saves_and_resumes_in_a_fresh_folder_and_leaves_nothing(trial):
    run = trial(LOOP, minutes=10).start().end()
    assert run.outcome() == ("succeeded", "passed")
    assert [name for name, result in run.results.items() if result != "passed"] == ["gpu"]
    lines = [line.split() for line in run.log.decode().splitlines() if line.startswith("epoch")]
    first, second = ([int(line[1]) for line in lines if line[3] == folder] for folder in ("0001", "0002"))
    assert first[0] == 0 and 3 <= second[0] <= first[-1] + 1 and len(second) >= 3
    assert f"resumed from epoch {second[0]} " in run.reasons["resume"] and "is exact" in run.reasons["resume"]
    assert "over the time limit of 10 min, so it will save and queue again" in run.reasons["time"]
    figures = run.report["figures"]
    assert figures["epochs"] == 100_000 and 0.02 <= figures["epoch_seconds"] < 1 and figures["checkpoint_bytes"]
    assert (run.job.start_count, run.job.artifacts.count(), run.events("eviction")) == (1, 0, [])
    run.leave(Cause.EXITED)
    tidied = run.keep_house().submissions.get()
    assert (tidied.kept_because, tidied.folder_removed) == ("", True)


def test_a_script_that_exits_85_gets_its_files_back(trial):
    run = trial(EXITS_85).start().end()
    assert run.outcome("training", "save", "resume") == ("succeeded", "passed", "not reached", "passed", "passed")
    assert b"to resume ---\nfrom " in run.log and b"to resume ---\nfrom 0" not in run.log
    assert "up to the script" in run.reasons["resume"]


@pytest.mark.full
def test_a_script_that_saves_only_when_warned_is_warned(trial):
    run = trial(SAVES_WHEN_WARNED, {"slow_seconds": 0.5}).start().end()
    assert run.outcome("save", "resume") == ("succeeded", "passed", "passed", "passed")
    assert b"to resume ---\nfrom saved at" in run.log


def test_an_unprotected_script_is_told_its_loss_and_the_remedy(trial):
    run = trial("while True:\n    sum(range(10**5))\n", {"slow_seconds": 0.5}).start().end()
    assert run.outcome("training", "save", "resume") == ("failed", "failed", "not reached", "failed", "not reached")
    assert "would lose all of its training" in run.job.reason
    assert run.report["advice"][0] == "from gpuportal import epochs" and "from gpuportal import epochs" in run.page()


@pytest.mark.full
def test_a_loop_that_cannot_be_saved_is_told_why(trial):
    script = f"{MODEL}import queue\nseen = queue.Queue()\nfor epoch in range(9999):\n    model.backward(); seen.put(1)"
    run = trial(script).start().end()
    assert run.outcome("training", "save") == ("failed", "failed", "passed", "failed")
    assert "`seen`" in run.reasons["save"]


def test_a_script_that_finishes_at_once_passes_nothing_unseen(trial):
    run = trial("print('done')").start().end()
    assert run.outcome("training", "save", "resume") == ("succeeded", "incomplete", *["not reached"] * 3)
    assert "Download model" not in run.page() and run.offered() == []


@pytest.mark.full
def test_a_training_that_finishes_within_the_trial_is_still_resumed(trial):
    run = trial(f"{MODEL}for epoch in range(2):\n    model.backward()").start().end()
    assert run.outcome("resume", "time") == ("succeeded", "passed", "passed", "passed")
    assert "resumed from epoch 2 in a fresh working folder, and finished" in run.reasons["resume"]


@pytest.mark.parametrize(
    ("script", "check", "reason"),
    [
        ("import torchh", "environment", "No module named 'torchh'"),
        pytest.param(f"{LOOP}    1 / (1 - epoch)", "training", "ZeroDivisionError", marks=pytest.mark.full),
        (f"{LOOP}    assert os.getcwd().endswith('1'), '<b>moved'", "resume", "AssertionError: <b>moved"),
    ],
)
def test_a_crash_fails_the_check_that_it_belongs_to(trial, script, check, reason):
    run = trial(script).start().end()
    assert run.outcome(check) == ("failed", "failed", "failed") and run.status == 1
    assert reason in run.reasons[check] and reason in run.job.reason
    assert run.results["resume"] != "passed" and "<b>" not in run.page()


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "outcome", "reason"),
    [
        (
            f"{MODEL}import signal\nsignal.signal(15, lambda *_: 0)\ntime.sleep(600)\n{LOOP}",
            ("failed", "failed", "failed"),
            "seems to hang",
        ),
        (
            f"{MODEL}for epoch in range(9):\n    for batch in range(10**6):\n        model.backward(); print(batch)",
            ("succeeded", "incomplete", "not reached"),
            "epoch is too long for the trial",
        ),
    ],
)
def test_the_report_comes_before_the_time_limit(trial, script, outcome, reason):
    run, began = trial(script), time.time()
    run.start(GPUPORTAL_SECONDS="15", GPUPORTAL_BEGAN=str(began)).process.wait(15)
    assert run.end().outcome("training") == outcome
    assert reason in run.report["summary"]


def test_a_hang_is_cut_off(trial):
    run = trial(f"{MODEL}time.sleep(600)\n{LOOP}", {"seconds": 3}).start().end()
    assert "passed" not in (run.results["training"], run.results["save"], run.results["resume"])
    assert run.report["verdict"] in ("failed", "incomplete")  # by how long its start kept a CPU busy


@pytest.mark.full
def test_more_memory_than_was_asked_for_fails_even_where_nothing_enforces_it(trial):
    script = f"import time\nheld = b'x' * (300 << 20)\ndel held\n{LOOP}"
    run = trial(script, memory_mb=200).start().end()
    assert run.outcome("memory", "resume") == ("failed", "failed", "failed", "passed")
    # If no look falls on the peak, the libraries that are loaded after it are taken off.
    assert 280 << 20 < run.report["figures"]["peak_memory_bytes"] < 400 << 20


@pytest.mark.full
def test_training_without_the_gpu_that_was_asked_for_fails(trial):
    run = trial(LOOP)
    Cluster.objects.update(practice=False)
    assert run.start().end().outcome("gpu") == ("failed", "failed", "failed")
    assert "on the CPU" in run.job.reason


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.full)])
def test_a_real_eviction_ends_the_script_and_the_trial_begins_again(trial, number):
    run = trial(LOOP, {"train_seconds": 600}).start()
    wait_for(lambda: run.follow().epoch, "the first epoch")
    family = [child.pid for child in psutil.Process(run.process.pid).children(recursive=True)]
    run.process.send_signal(number)
    assert run.end().outcome("save") == ("running", "pending", "not reached")
    assert run.status == (75 if number == signal.SIGTERM else -number)
    wait_for(lambda: all(map(is_gone, family)), "the script to end", 20)
    for start in (2, 3):
        (run.folder / f"starts/{start:04d}").mkdir()
    assert run.start().end().outcome() == ("failed", "failed")
    assert "interrupted 3 times" in run.job.reason


@pytest.mark.full
@pytest.mark.slow
@pytest.mark.parametrize("script", [KERAS, LIGHTNING], ids=["keras", "lightning"])
def test_a_trainer_saves_and_resumes_in_mid_epoch(trial, script):
    run = trial(script, {"train_seconds": 3}).start().end()
    assert run.outcome("training", "save", "resume", "memory") == ("succeeded", *["passed"] * 5)
    assert "saved at epoch 1, batch " in run.reasons["save"] and "is exact" in run.reasons["resume"]
    assert 500 <= run.report["figures"]["epoch_seconds"] < 5000 and "for 50 epochs" in run.reasons["time"]


@pytest.mark.full
@pytest.mark.slow
def test_a_pytorch_loop(trial):
    run = trial(TORCH, {"train_seconds": 2}).start().end()
    assert run.outcome("training", "save", "resume", "memory") == ("succeeded", *["passed"] * 5)
    assert "torch" in run.reasons["environment"] and "is exact" in run.reasons["resume"]


@pytest.mark.full
@pytest.mark.slow
def test_a_shell_script_with_an_origin_on_the_oldest_python(trial):
    run = trial(f"print(open('weights').read())\n{LOOP}")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as model:
        member = tarfile.TarInfo("weights")
        member.size = 9
        model.addfile(member, io.BytesIO(b"inherited"))
    run.write("origin/model.tar.gz", archive.getvalue())
    run.write("inputs/run.sh", b"python train.py\n")
    origin = {"kind": "model", "paths": ["origin/model.tar.gz"], "label": "job 7"}
    changed = run.spec | {"entry": "run.sh", "interpreter": "shell", "origin": origin}
    (run.folder / "spec.json").write_text(json.dumps(changed))
    python = tools.install_conda("python37", ("python ==3.7.12",), print) / "bin" / "python"
    assert run.start(python).end().outcome() == ("succeeded", "passed")
    assert "Python 3.7.12" in run.reasons["environment"] and run.log.count(b"inherited") == 2
