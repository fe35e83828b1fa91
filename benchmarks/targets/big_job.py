"""Opening a job with a 1 GB log and a million metric points.

One job has a single line of a million points, and another has ten that add up to it. Each was resumed three times, so
a further 6% are stored and replaced. The log has plain lines and redrawn progress bars. It has just been written, so
its end is in the kernel's cache, as a running job's would be.

Chromium opens each job from the job list, seven times, each in a new profile. It first rests on the list, so that the
profile has finished starting and the server has forgotten the last opening. The time runs from the start of the
navigation to the first frame after the log's last line and every chart are in the page, and the median counts. Beside
it are the page's four requests made one after another. Each line must keep its one-point peak, and lose the replaced
points, which are higher.
"""

import statistics
import time
from pathlib import Path

import requests
from playwright.sync_api import Browser, sync_playwright

from benchmarks.targets import serving
from benchmarks.targets.row import Row
from tests import programs

LOG_BYTES, POINTS, LINES, PEAK = 1 << 30, 1_000_000, (1, 10), 5.0
TIMES = 7
REST_SECONDS = 3.5  # more than jobs.views.live.SHARED_SECONDS
TARGET_SECONDS = 0.5

_WATCH = """
window.shown = new Promise((resolve) => {
  const observer = new MutationObserver(() => {
    const hasLog = document.getElementById("log")?.firstChild?.data.endsWith("The last line.\\n");
    if (!hasLog || document.querySelectorAll("#charts canvas").length < LINES) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() / 1000)));
  });
  observer.observe(document, { childList: true, subtree: true });
});
"""


def measure(folder: Path) -> list[Row]:
    rows = []
    with serving.portal_in(folder) as portal, sync_playwright() as playwright:
        made = serving.inside(portal, "make_big_jobs", LOG_BYTES, POINTS, LINES, PEAK)
        portal.start("--no-practice")
        browser, cookie = playwright.chromium.launch(executable_path=programs.chromium()), made["headers"]["Cookie"]
        for job, lines in zip(made["jobs"], LINES, strict=True):
            shown = statistics.median(_open(browser, portal.url, job, cookie, lines) for _ in range(TIMES))
            fetched = statistics.median(_fetch(f"{portal.url}/jobs/{job}", cookie, lines) for _ in range(TIMES))
            what = f"Opening a job with a 1 GB log and {POINTS:,} points in {lines} series"
            beside = f"its requests alone: {serving.milliseconds(fetched)}"
            target = serving.milliseconds(TARGET_SECONDS)
            rows.append(Row(what, serving.milliseconds(shown), beside, target, shown <= TARGET_SECONDS))
    return rows


def _open(browser: Browser, url: str, job: int, cookie: str, lines: int) -> float:
    with browser.new_context() as context:
        name, _, value = cookie.partition("=")
        context.add_cookies([{"name": name, "value": value, "url": url}])
        page = context.new_page()
        page.goto(f"{url}/jobs")
        time.sleep(REST_SECONDS)
        page.add_init_script(_WATCH.replace("LINES", str(lines)))
        page.goto(f"{url}/jobs/{job}", wait_until="commit")
        late = "new Promise((_, fail) => setTimeout(fail, 30000, 'The page was not whole after 30 s.'))"
        return float(page.evaluate(f"Promise.race([window.shown, {late}])"))


def _fetch(url: str, cookie: str, lines: int) -> float:
    time.sleep(REST_SECONDS)
    with requests.Session() as session:
        began, ends = time.perf_counter(), ("", "/log/view?offset=0", "/charts", "/telemetry")
        answers = [session.get(url + end, headers={"Cookie": cookie}, timeout=60) for end in ends]
        seconds = time.perf_counter() - began
    assert all(answer.status_code == 200 for answer in answers)
    assert [max(y for _, y in points) for _, points in answers[2].json()["series"]] == [PEAK] * lines
    return seconds
