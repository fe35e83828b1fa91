"""The product as a new user meets it, in Chromium."""

import re
import subprocess
import sys
import tarfile

import pytest
from playwright.sync_api import expect

from tests.stack.harness import CLUSTERS, ROOT, SLEEPER

pytestmark = pytest.mark.slow
TRAINING = {"timeout": 180_000}
EVALUATE = """
import sys, keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
digits = load_digits()
_, x, _, y = train_test_split(digits.images / 16.0, digits.target, test_size=0.2, random_state=0)
model = keras.models.load_model(sys.argv[1])
print((model.predict(x, verbose=0).argmax(1) == y).mean(), int(model.optimizer.iterations))
"""


def choose(page, label, name, text):
    page.get_by_label(label, exact=True).set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )


def press(page, name):
    page.get_by_role("button", name=name).click()


@pytest.mark.parametrize("cluster", [CLUSTERS[0], pytest.param(CLUSTERS[1], marks=pytest.mark.full)])
def test_the_main_job(page, cluster, tmp_path):
    page.get_by_role("link", name="New job").click()
    page.get_by_label("Script").set_input_files(ROOT / "examples" / "train_digits.py")
    page.get_by_label("Cluster").select_option(cluster)
    expect(page.locator("#preview")).to_contain_text("#SBATCH" if "slurm" in cluster else "+WantGPULab = true")
    page.get_by_label("Epochs between checkpoints").fill("5")
    press(page, "Submit job")

    status, timeline = page.locator("#status"), page.locator("#timeline")
    expect(status).to_contain_text(re.compile(r"Epoch [1-4] of 20"), **TRAINING)
    expect(status).to_contain_text(re.compile(r"about .* left"), **TRAINING)
    expect(page.get_by_role("link", name="Checkpoint, epoch 5")).to_be_visible(**TRAINING)
    expect(page.locator("h1")).to_contain_text("running")
    press(page, "Rehearse an eviction")
    expect(timeline).to_contain_text("Start 1 was evicted", **TRAINING)
    expect(timeline).to_contain_text(re.compile(r"Resumed from the checkpoint of epoch ([5-9]|1\d)"), **TRAINING)
    expect(page.locator("h1")).to_contain_text("succeeded", **TRAINING)

    expect(status).to_contain_text("Epoch 20 of 20")
    expect(page.locator("#log")).to_contain_text("Test accuracy")
    page.reload()
    epoch, batch = re.search(r"Resumed from the checkpoint of epoch (\d+)(, batch)?", timeline.inner_text()).groups()
    finished = int(epoch) - bool(batch)  # the interval counts from the eviction's checkpoint
    saved = [20, *reversed(range(finished + 5, 20, 5)), 5]
    expect(page.locator("#downloads li")).to_contain_text(["model.tar.gz", *(f"epoch {n}" for n in saved)])
    expect(page.locator("#charts figure").first).to_contain_text(re.compile(r"epoch20loss0\.\d+val_loss0\.\d+"))
    expect(page.locator("#charts canvas")).to_have_count(2)
    expect(page.locator("#log")).to_contain_text("Test accuracy")
    assert page.locator("#log").inner_text().count("Epoch 1/20") == 1
    expect(page.locator("#provenance")).to_contain_text(re.compile(r"keras \d.*GPU model\s*[Pp]retend", re.DOTALL))

    with page.expect_download() as download:
        page.get_by_role("link", name="Download model.tar.gz").click()
    assert download.value.suggested_filename == "model.tar.gz"
    with tarfile.open(download.value.path()) as archive:
        archive.extractall(tmp_path, filter="data")
    accuracy, steps = subprocess.check_output([sys.executable, "-c", EVALUATE, tmp_path / "model.keras"]).split()
    assert float(accuracy) > 0.95
    assert int(steps) == 20 * 203  # the optimizer's state came through the eviction


@pytest.mark.full
def test_a_job_is_paused_moved_corrected_and_evaluated(page):
    script = """
import sys, time, keras, numpy
class Trouble(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch
    def on_train_batch_begin(self, batch, logs=None):
        time.sleep(600 if self.epoch == 3 and "wait" in sys.argv else 0)
        assert self.epoch != 5, "a typo"
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
x, y = numpy.ones((8, 2)), numpy.ones(8)
if "evaluate" not in sys.argv:
    model.fit(x, y, batch_size=2, epochs=7, callbacks=[Trouble()], verbose=0)
print("loss", model.evaluate(x, y, verbose=0), "after", int(model.optimizer.iterations), "steps")
"""
    heading, log = page.locator("h1"), page.locator("#log")
    page.goto("/jobs/new")
    choose(page, "Script", "train.py", script)
    page.get_by_label("Arguments").fill("wait")
    page.get_by_label("Epochs between checkpoints").fill("5")
    press(page, "Submit job")
    expect(page.locator("#status")).to_contain_text("Epoch 4 of 7", **TRAINING)
    press(page, "Pause")
    expect(page.locator("#status")).to_contain_text("Paused, with its checkpoint of epoch 3 here", **TRAINING)
    press(page, "Pin checkpoint of epoch 3")
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()

    page.get_by_role("link", name="Resume").click()
    page.get_by_label("Cluster").select_option("practice-slurm")
    expect(page.locator("#preview")).to_contain_text("#SBATCH")
    page.get_by_label("Arguments").fill("")
    page.get_by_label("Epochs between checkpoints").fill("1")
    press(page, "Resume job")
    expect(heading).to_contain_text("failed", **TRAINING)

    page.get_by_role("link", name="Resume").click()
    expect(page.locator("main")).to_contain_text(re.compile("a typo.*checkpoint of epoch 5", re.DOTALL))
    choose(page, "Script", "train.py", script.replace("callbacks=[Trouble()], ", ""))
    press(page, "Resume job")
    expect(heading).to_contain_text("succeeded", **TRAINING)
    expect(log).to_contain_text(re.compile("start 2.*a typo.*start 3.*after 28 steps", re.DOTALL))
    loss = re.search(r"loss \S+", log.inner_text())[0]

    page.get_by_role("link", name="New job from model.tar.gz").click()
    page.get_by_label("Arguments").fill("evaluate")
    press(page, "Submit job")
    expect(log).to_contain_text(f"{loss} after 0 steps", **TRAINING)
    expect(heading).to_contain_text("succeeded", **TRAINING)


def test_the_form_previews_as_you_type(page):
    page.get_by_role("link", name="try the example").click()
    expect(page.get_by_text("Using train_digits.py")).to_be_visible()
    expect(page.get_by_text("pretend GPUs")).to_be_visible()
    preview = page.locator("#preview")
    page.get_by_label("Backfill").check()
    page.get_by_label("Job length").select_option("short")
    page.get_by_label("Memory (MB)", exact=True).fill("3333")
    for line in ("+is_resumable = true", '+GPUJobLength = "short"', "request_memory = 3333"):
        expect(preview).to_contain_text(line)
    page.get_by_label("Time limit (minutes)").fill("800")
    expect(preview).to_contain_text("at most 720 minutes")
    page.get_by_label("Cluster").select_option("practice-slurm")
    expect(preview).to_contain_text("--partition=normal")
    page.get_by_label("preempt").check()
    expect(preview).to_contain_text("--partition=normal,preempt")


def test_a_refusal_then_a_run_then_another_then_a_delete(page):
    script = "import sys\nprint(open('my, data.txt').read(), sys.argv[1:], '<img src=x onerror=alert(1)>')"
    page.goto("/jobs/new")
    choose(page, "Script", 'é "1", $(id).py', script)
    choose(page, "More files", "my, data.txt", "from the file")
    page.get_by_label("Arguments").fill("'two\nlines' <b>")
    page.get_by_label("GPUs", exact=True).fill("64")
    press(page, "Submit job")
    expect(page.get_by_role("alert")).to_contain_text("at most 4 GPUs")
    page.get_by_label("GPUs", exact=True).fill("1")
    press(page, "Submit job")
    expect(page.locator("h1")).to_contain_text(re.compile(r'é "1", \$\(id\)\.py.*succeeded'), **TRAINING)
    expect(page.locator("#log")).to_have_text("from the file ['two\\nlines', '<b>'] <img src=x onerror=alert(1)>")

    page.get_by_role("link", name="Edit and run again").click()
    page.get_by_label("Arguments").fill("again")
    press(page, "Submit job")
    expect(page.locator("#log")).to_contain_text("from the file ['again']", **TRAINING)
    press(page, "Delete")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_running_job_shows_in_the_list_and_the_usage_and_can_be_cancelled(page):
    page.goto("/jobs/new")
    choose(page, "Script", "sleeper.py", SLEEPER)
    page.get_by_label("GPUs", exact=True).fill("3")
    press(page, "Submit job")
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("tbody")).to_contain_text("running", **TRAINING)
    page.get_by_role("link", name="Pool usage").click()
    expect(page.get_by_role("row", name="GPU Lab").get_by_role("cell")).to_contain_text(["4", "3", "1"])

    page.set_viewport_size({"width": 375, "height": 700})
    for path in ("/usage", "/jobs/new", "/jobs", None):
        page.goto(path) if path else page.get_by_role("link", name="sleeper.py").click()
        page.wait_for_load_state()  # a click returns before the style sheets have come
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
    expect(page.locator("#log")).to_have_text("awake")
    press(page, "Cancel")
    expect(page.locator("h1")).to_contain_text("cancelled", **TRAINING)


def test_going_back_shows_a_form_that_agrees_with_its_preview(page):
    page.goto("/jobs/new")
    page.get_by_label("Cluster").select_option("practice-slurm")
    page.get_by_label("preempt").check()
    page.get_by_label("Memory (MB)", exact=True).fill("16GB")
    expect(page.locator("#preview")).to_contain_text("no unit")
    page.get_by_label("Memory (MB)", exact=True).fill("999")
    page.get_by_role("link", name="Jobs").click()
    page.go_back()
    expect(page.locator("#preview")).to_contain_text("request_memory = 999")
    expect(page.get_by_label("Cluster")).to_have_value("practice-htcondor")
    expect(page.get_by_label("Backfill")).not_to_be_checked()
