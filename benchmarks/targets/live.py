"""Epoch ends to shown: from the last line of an epoch until Chromium's page holds that epoch's metric.

A Keras job on each scheduler, both at once. Epochs last a random 2.2 to 3.2 s, so they fall anywhere between two polls.
"""

import json
import statistics
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.targets import rig
from benchmarks.targets.row import Row, p95
from tests import programs
from tests.stack.harness import CLUSTERS

EPOCHS = 40
SCRIPT = f"""
import json, random, sys, time, keras, numpy
ends = {{}}
class Pace(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        time.sleep(random.SystemRandom().uniform(2.2, 3.2))
        logs["ended"] = epoch + 1
        ends[epoch + 1] = time.time()
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(numpy.ones((8, 2)), numpy.ones(8), epochs={EPOCHS}, callbacks=[Pace()], verbose=0)
json.dump(ends, open(sys.argv[1], "w"))
"""
OBSERVER = """
window.shown = [];
new MutationObserver(() => {
  const name = [...document.querySelectorAll(".figures dt")].find((each) => each.textContent === "ended");
  if (name) shown.push([Number(name.nextElementSibling.textContent), Date.now() / 1000]);
}).observe(document.body, { childList: true, subtree: true });
"""


def measure(folder: Path) -> list[Row]:
    rows = []
    with rig.started(folder) as portal, sync_playwright() as playwright:
        api = portal.client("admin")
        browser = playwright.chromium.launch(executable_path=programs.chromium()).new_context()
        browser.new_page().goto(portal.link)
        pages = {}
        for cluster in CLUSTERS:
            job = api.submit(cluster, SCRIPT, arguments=f"{rig.SHARED}/{cluster}.json")
            pages[cluster] = browser.new_page()
            pages[cluster].goto(f"{portal.url}/jobs/{job}")
            pages[cluster].evaluate(OBSERVER)
        for (cluster, page), title in zip(pages.items(), ("HTCondor", "Slurm"), strict=True):
            page.locator(".progress.succeeded").wait_for(timeout=300_000)
            shown, ends = page.evaluate("shown"), json.loads((portal.data / f"{cluster}.json").read_text())
            delays = [min(at for seen, at in shown if seen >= int(epoch)) - end for epoch, end in ends.items()]
            measured = f"p95 {p95(delays):.2f} s (median {statistics.median(delays):.2f})"
            rows.append(Row(f"Epoch ends to shown, {title}", measured, "", "p95 2 s", p95(delays) <= 2))
    return rows
