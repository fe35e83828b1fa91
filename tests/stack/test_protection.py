"""What a person is told of a script's protection, in Chromium."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.stack.harness import ROOT, SLEEPER
from tests.stack.test_browser import TRAINING, choose, press

pytestmark = pytest.mark.slow
TWO_LINES = "from gpuportal import epochs\nfor epoch in epochs(n, model=model, optimizer=optimizer):"
TORCH = """
import os, sys, time, torch
torch.manual_seed(0)
torch.set_num_threads(1)
net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
adam = torch.optim.Adam(net.parameters())
loader = torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=8, shuffle=True)
def learn(batch):
    adam.zero_grad()
    loss = net(batch).square().mean()
    loss.backward()
    adam.step()
    return loss.item()
"""
# Its fourth epoch waits for the file that its argument names.
LOOP = """
best_loss = float("inf")
for turn in range(6):
    print("in turn", turn + 1)
    while turn == 3 and not os.path.exists(sys.argv[1]):
        time.sleep(0.1)
    for batch in loader:
        best_loss = min(best_loss, learn(batch))
print("ended with", best_loss, net[2].weight.tolist())
"""
# Its epochs crawl until the file that its argument names exists.
LONG_EPOCHS = """
import os, sys, time, keras, numpy, tensorflow as tf
keras.utils.set_random_seed(0)
tf.config.threading.set_intra_op_parallelism_threads(1)
x = numpy.random.normal(size=(1600, 4)).astype("float32")
data = tf.data.Dataset.from_tensor_slices((x, x.sum(1))).shuffle(1600).batch(4)
model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
model.compile("adam", "mse")
class Crawl(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch and not os.path.exists(sys.argv[1]):
            print("crawling", batch)
            time.sleep(0.3)
history = model.fit(data, epochs=2, verbose=0, callbacks=[Crawl()])
print("ended with", history.history, model.get_weights()[0].tolist())
"""
NO_LOOP = "print(list(map(learn, list(loader) * 50))[-1])"


def test_the_forecast_follows_the_chosen_files_and_stays_on_the_page_of_the_job(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/jobs/new")
    forecast = page.locator("#forecast")
    choose(page, "Script", "main.py", "import digits\n" + SLEEPER)
    expect(forecast).to_contain_text("Expected to be unprotected")
    expect(page.locator("aside")).to_contain_text("You can still submit it")

    files = {"digits.py": (ROOT / "examples/train_digits.py").read_bytes(), "data.bin": bytes(1 << 20)}
    with page.expect_request("**/forecast") as asked:
        page.get_by_label("More files").set_input_files(
            [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
        )
    expect(forecast).to_contain_text("Expected to be protected. The runner saves its Keras fit")
    assert int(asked.value.header_value("content-length")) < len(files["data.bin"])

    choose(page, "Script", "sleeper.py", SLEEPER)
    page.get_by_label("More files").set_input_files([])
    expect(forecast).to_contain_text("Expected to be unprotected")
    press(page, "Submit job")
    expect(page.locator("#protection")).to_contain_text("No epoch loop was found")
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == TWO_LINES

    expect(page.locator("h1")).to_contain_text("running", **TRAINING)
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("tbody")).to_contain_text("unprotected")
    page.get_by_role("link", name="sleeper.py").click()
    with page.expect_event("dialog") as warned:
        press(page, "Pause")
    assert "it starts over" in warned.value.message
    expect(page.locator("h1")).to_contain_text("paused", **TRAINING)


@pytest.mark.full
def test_a_plain_pytorch_loop_resumes_and_training_without_a_loop_is_called_unprotected(page, portal):
    note, timeline, log = page.locator("#protection"), page.locator("#timeline"), page.locator("#log")
    page.goto("/jobs/new")
    choose(page, "Script", "loop.py", TORCH + LOOP)
    expect(page.locator("#forecast")).to_contain_text("Expected to be protected")
    page.get_by_label("Cluster").select_option("practice-slurm")
    expect(page.locator("#preview")).to_contain_text("#SBATCH")
    page.get_by_label("Arguments").fill("/practice/data/loop-gate")
    press(page, "Submit job")
    expect(page.get_by_role("link", name="Checkpoint, epoch 3")).to_be_visible(**TRAINING)
    expect(note).to_contain_text("Protected. The runner saves its training loop")
    page.get_by_text("What the checkpoints hold").click()
    expect(page.locator("#holds")).to_contain_text(re.compile("(?=.*Adam)(?=.*best_loss)", re.DOTALL))

    press(page, "Rehearse an eviction")
    expect(timeline).to_contain_text("Resumed from the checkpoint of epoch 3", **TRAINING)
    (portal.data / "loop-gate").touch()
    plain = subprocess.check_output([sys.executable, "-c", TORCH + LOOP, portal.data], text=True)
    expect(page.locator("h1")).to_contain_text("succeeded", **TRAINING)
    expect(log).to_contain_text(plain.splitlines()[-1])
    assert log.inner_text().count("in turn 1") == 1

    page.get_by_role("link", name="Edit and run again").click()
    choose(page, "Script", "mapped.py", TORCH + NO_LOOP)
    press(page, "Submit job")
    expect(note).to_contain_text(re.compile(r"Unprotected\..*loop.*mapped\.py:\d+", re.DOTALL), **TRAINING)
    expect(note.locator("pre")).to_have_text(TWO_LINES)
    expect(timeline).to_contain_text("Unprotected (mapped.py")


@pytest.mark.full
def test_a_long_epoch_is_paused_moved_and_evicted_in_its_middle(api, page, portal):
    page.goto(portal.command("link", "program").stdout.strip())
    job = api.submit("practice-htcondor", LONG_EPOCHS, arguments="/practice/data/crawl-gate")
    api.wait_for_output(job, "crawling", 3)
    paused = api.pause(job)
    assert (paused["checkpoint_epoch"], paused["checkpoint_step"] > 3) == (0, True)
    page.goto(f"/jobs/{job}")
    expect(page.get_by_role("link", name=f"epoch 1, batch {paused['checkpoint_step']}")).to_be_visible()

    api.resume(job, cluster="practice-slurm")
    api.wait_for_output(job, "crawling", paused["checkpoint_step"] + 3)
    api.call("POST", f"jobs/{job}/interrupt")
    api.wait(job, lambda job: job["checkpoint_step"] > paused["checkpoint_step"] and job["starts"] == 3)
    (portal.data / "crawl-gate").touch()
    assert api.wait(job, "succeeded")["protection"]["level"] == "exact"
    plain = subprocess.check_output([sys.executable, "-c", LONG_EPOCHS, portal.data], text=True)
    assert plain.splitlines()[-1] in api.log(job)
    crawled = re.findall(r"crawling (\d+)", api.log(job))
    assert len(crawled) - len(set(crawled)) <= 2  # after each save, the script trains on until it is signalled
