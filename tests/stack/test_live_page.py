"""An open job page keeps up by its polls alone."""

import re
import time

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SCRIPT = """
import time
for epoch in range(1, 1000):
    print(f"Epoch {epoch}/999 loss: {1 / epoch:.4f}", flush=True)
    time.sleep(0.3)
"""


def test_polls_bring_the_log_and_the_charts_with_no_line_lost_or_doubled(portal, api, page):
    page.goto(portal.command("link", "program").stdout.strip())
    job = api.submit("practice-slurm", SCRIPT, gpus=0, memory_mb=512)
    api.wait(job, lambda shape: shape["metrics"])
    page.goto(f"/jobs/{job}")
    latest = page.locator("#charts .u-series .u-value").first
    expect(latest).to_have_text(re.compile(r"\d"))
    expect(page.locator("#log")).to_contain_text("Epoch 1/999")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    for _ in range(3):
        expect(latest).not_to_have_text(latest.text_content())
    lines = page.locator("#log").text_content().splitlines()
    api.call("POST", f"jobs/{job}/cancel")
    assert len(lines) > 3
    assert lines == api.log(job).splitlines()[: len(lines)]
    assert [url for url in fetched if "/charts" in url or "/log/" in url] == []


def test_a_page_waits_as_long_as_a_crowded_portal_asks_and_then_goes_on(portal, api, page):
    page.goto(portal.command("link", "program").stdout.strip())
    job = api.submit("practice-slurm", SCRIPT, gpus=0, memory_mb=512)
    times = []

    def crowded(route):
        answer = route.fetch()
        times.append(time.monotonic())
        route.fulfill(response=answer, headers={**answer.headers, "Retry-After": "3"})

    page.route("**/live?*", crowded)
    page.goto(f"/jobs/{job}")
    while len(times) < 3:
        page.wait_for_event("response")
    page.unroute_all(behavior="wait")
    api.call("POST", f"jobs/{job}/cancel")
    expect(page.locator("h1")).to_contain_text("cancelled", timeout=60_000)
    assert min(times[1] - times[0], times[2] - times[1]) >= 2.5
