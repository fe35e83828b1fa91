"""Real jobs that are slow for a reason, with a scripted nvidia-smi. The shared portal's patience is a few seconds."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.nvidia_smi import NvidiaSmi
from tests.runner.test_memory_budget import REPORT_3
from tests.stack.test_browser import TRAINING, choose, press

pytestmark = pytest.mark.slow

STARVED = """
import sys, time
import keras, numpy as np, tensorflow as tf

print("failed to allocate 13.45G from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory", file=sys.stderr)

def decode(index):
    time.sleep(0.1)
    return np.full(4, index % 7, "float32")

def load(index):
    return tf.ensure_shape(tf.numpy_function(decode, [index], tf.float32), [4])

data = tf.data.Dataset.range(4000).map(load)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(data.map(lambda x: (x, x[:1] / 9)).batch(5), epochs=5)
"""

# No hook follows this. Its iterations take as long as the test's file says, as a shared GPU would make them.
ITERATIONS = """
import itertools, os, pathlib, time
for iteration in itertools.count(1) if os.environ["SLURM_NODEID"] == "0" else time.sleep(600):
    began = time.time()
    seconds = float(pathlib.Path("/practice/data/smi/seconds").read_text())
    while time.time() - began < seconds:
        sum(range(10_000))
        time.sleep(0.002)
    print(f"iteration {iteration}: loss {1 / iteration:.4f}, took {seconds:.2f} s", flush=True)
"""


@pytest.fixture
def smi(portal):
    made = (
        "for cluster in Cluster.objects.all():\n"
        "    cluster.environments.get_or_create(name='scripted', position=9, "
        f"python={sys.executable!r}, setup='export PATH=/practice/data/smi:$PATH')"
    )
    assert portal.command("manage", "shell", "-c", made).returncode == 0
    return NvidiaSmi(portal.data / "smi")


def submit(page, cluster, script, **fields):
    page.goto(f"/jobs/new?cluster={cluster}&environment=scripted")
    choose(page, "Script", "train.py", script)
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Submit job")


def test_a_full_gpu_that_waits_for_its_input_pipeline(page, smi):
    smi.set(utilisation=0, memory_mb=78600)
    submit(page, "practice-htcondor", STARVED)
    finding = page.locator("#findings .finding")
    expect(finding).to_contain_text(["The input pipeline is the bottleneck"], **TRAINING)
    expect(finding).to_contain_text("GPU utilisation is 0%. Its memory is 96% full")
    expect(finding).to_contain_text("CUDA_ERROR_OUT_OF_MEMORY warning in the log is harmless")
    expect(page.locator("h1")).to_contain_text("running")
    expect(page.locator("#gauges figure").first).to_contain_text(re.compile(r"whole step[\d.]+waiting for data[\d.]+"))
    expect(page.locator("#gpus")).to_contain_text("76.8 GB of 80 GB")
    smi.behave("hang")
    expect(page.locator("#gauges figure", has_text="GPU utilisation")).to_contain_text("unknown", **TRAINING)
    press(page, "Cancel")
    expect(page.locator("h1")).to_contain_text("cancelled", **TRAINING)


def test_a_foreign_process_on_one_gpu_of_two_nodes(page, smi):
    def pace(seconds):
        (smi.folder / "next").write_text(seconds)
        (smi.folder / "next").replace(smi.folder / "seconds")

    pace("0.3")
    submit(page, "practice-slurm", ITERATIONS, Nodes="2", GPUs="2")
    finding = page.locator("#findings .finding")
    expect(page.locator("#status")).to_contain_text(re.compile(r"Step ([3-9]\d|\d{3})"), **TRAINING)
    expect(page.locator("#gpus tbody tr")).to_have_count(4)
    expect(finding).to_have_count(0)
    node = page.locator("#gpus tbody tr").last.inner_text().split(" on ")[1].split()[0]

    smi.set(1, node=node, foreign=[{"pid": 4100001, "name": "/home/eve/render --key hush", "memory_mb": 9216}])
    pace("1")
    expect(finding).to_contain_text("Training became 3.3 times slower", **TRAINING)
    expect(finding).to_contain_text(re.compile(rf"render, pid 4100001, 9 GB\) has been on GPU 1 of {node} since"))
    pace("3")
    expect(finding).to_contain_text("3 s at worst", **TRAINING)
    pace("0.6")
    expect(finding).to_contain_text("It has partly recovered", **TRAINING)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a report for the site").click()
    report = Path(download.value.path()).read_text()
    assert f"{node}, GPU 1 (NVIDIA A100-SXM4-80GB, {smi.uuids[1]})" in report
    assert "hush" not in report

    press(page, "Resume with the nodes to yourself")
    expect(page.locator("#timeline")).to_contain_text("Start 2 began", **TRAINING)
    expect(page.locator("#submit-file")).to_contain_text("--exclusive")
    expect(finding).to_have_count(0)
    press(page, "Cancel")
    expect(page.locator("h1")).to_contain_text("cancelled", **TRAINING)


@pytest.mark.full
def test_a_batch_over_its_memory_budget_is_not_refused_and_trains_to_the_same_bits(page, smi):
    exact = (
        "tf.config.experimental.enable_op_determinism()\n"
        "tf.config.optimizer.set_experimental_options({'disable_meta_optimizer': True})\n"
        "tf.config.threading.set_intra_op_parallelism_threads(1)\n"
    )
    script = REPORT_3.read_text().replace("\nrandom.seed(3)", f"\n{exact}random.seed(3)")
    submit(page, "practice-slurm", script, **{"GPU memory budget": "1"})
    plain = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, check=True)
    expect(page.locator("h1")).to_contain_text("succeeded", **TRAINING)
    expect(page.locator("main")).to_contain_text(
        re.compile(r"Recomputing \d+ of \d+ layers.*goes ahead over the budget")
    )
    expect(page.locator("#log")).to_contain_text(re.search(r"WEIGHTS \w+", plain.stdout)[0])
    expect(page.locator("#findings .finding")).to_have_count(0)
