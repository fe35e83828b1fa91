"""A sweep from the form, through a real scheduler, to its comparison."""

import json

import pytest
from playwright.sync_api import expect

from tests.stack.harness import unpack
from tests.stack.test_browser import choose

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys, time
began, rate = time.time(), float(sys.argv[2])
for epoch in range(1, 4):
    print(f"Epoch {epoch}/3 - loss: {abs(rate - 0.2) + 1 / epoch:.4f}", flush=True)
    time.sleep(0.3)
json.dump({"rate": rate, "began": began, "ended": time.time()}, open("run.json", "w"))
"""


def test_a_sweep_keeps_to_its_cap_and_is_compared(page):
    page.goto("/jobs/new?sweep&cluster=practice-slurm")
    choose(page, "Script", "train.py", SCRIPT)
    page.get_by_label("Grid").fill("--rate 0.5 0.2 0.1")
    page.get_by_label("Jobs at once").fill("2")
    expect(page.locator("#sweep-preview")).to_contain_text("python train.py --rate 0.2")
    page.get_by_role("button", name="Submit 3 jobs").click()
    first = page.locator("#results [type=checkbox]").first
    first.check()
    ticked = first.input_value()

    expect(page.locator("#standing")).to_contain_text("3 succeeded", timeout=120_000)
    expect(page.locator("#results td code")).to_have_text(["0.2", "0.1", "0.5"])
    expect(page.locator("#charts .u-series")).to_contain_text(["epoch", "rate=0.5", "rate=0.2", "rate=0.1"])
    expect(page.locator(f"#tick-{ticked}")).to_be_checked()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the best model").click()
    assert json.loads(unpack(download.value.path().read_bytes())["run.json"])["rate"] == 0.2

    # The cluster has room for all three, so only the cap keeps the last until another has ended.
    links = [link.get_attribute("href") for link in page.locator("#results tbody th a").all()]
    models = [page.request.get(f"{link}/artifacts/model.tar.gz").body() for link in links]
    runs = [json.loads(unpack(model)["run.json"]) for model in models]
    assert max(run["began"] for run in runs) > min(run["ended"] for run in runs)

    page.get_by_role("link", name="lowest is best").click()
    expect(page.locator("#results td code")).to_have_text(["0.5", "0.1", "0.2"])
    page.get_by_role("link", name="3 succeeded").click()
    for box in page.locator("#jobs [type=checkbox]").all()[:2]:
        box.check()
    page.get_by_role("button", name="Compare").click()
    page.get_by_label("Logarithmic").check()
    expect(page.get_by_label("loss by epoch, logarithmic").locator(".u-series")).to_have_count(3)
