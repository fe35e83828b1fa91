"""GPU-hours against the schedulers' own records, and the pages that show them."""

import contextlib
import re
import sqlite3
import time
from collections import Counter
from datetime import datetime

import pytest
from playwright.sync_api import expect

from gpuportal.practice.processes import wait_until
from tests.stack.harness import CLUSTERS, FINISHED, SLEEPER

pytestmark = pytest.mark.slow
HTCONDOR, SLURM = CLUSTERS
MIXED_SECONDS = 45  # schedulers count whole seconds, and a start's may differ by one

# Saves every few seconds, as CHTC's templates do, until it has worked for as long as its argument says.
WORKER = """
import os, sys, time
done = int(open("done").read()) if os.path.exists("done") else 0
print("from", done, flush=True)
time.sleep(4)
open("done.new", "w").write(str(done + 4))
os.replace("done.new", "done")
sys.exit(85 if done + 4 < int(sys.argv[1]) else 0)
"""


def charged(portal, api, jobs):
    """GPU-seconds and runs by cluster, from HTCondor's history and Slurm's completion log. The portal reads neither."""
    seconds, runs = Counter(), Counter()
    sent = [row for job in jobs for row in api.get(f"jobs/{job}/submissions").json()]
    tokens = {row["token"] for row in sent}
    history = portal.login("condor_history -af GpuportalToken RequestGPUs RemoteWallClockTime NumShadowStarts")
    for token, gpus, wall, shadows in (line.split() for line in history.splitlines()):
        if token in tokens:
            seconds[HTCONDOR] += int(gpus) * float(wall)
            runs[HTCONDOR] += int(shadows)
            tokens.remove(token)
    for line in (portal.data / "logs/slurm-jobs.txt").read_text().splitlines():
        record = dict(re.findall(r"(\w+)=(\S*)", line))
        if (token := record["Name"].removeprefix("gpuportal-")) in {row["token"] for row in sent}:
            began, ended = (datetime.fromisoformat(record[name]) for name in ("StartTime", "EndTime"))
            job = next(job for job in jobs if token in api.get(f"jobs/{job}/submissions").text)
            seconds[SLURM] += jobs[job] * int(record["NodeCnt"]) * (ended - began).total_seconds()
            runs[SLURM] += 1
            if record["JobState"] not in ("REQUEUED", "PENDING", "PREEMPTED"):
                tokens.discard(token)
    return None if tokens else (seconds, runs)


def counted(api):
    seconds, runs = Counter(), Counter()
    for row in api.get("usage/history").json()["rows"]:
        seconds[row["cluster"]] += row["gpu_hours"] * 3600
        runs[row["cluster"]] += row["starts"]
    return seconds, runs


def compare(portal, api, jobs):
    """`jobs` has each one's GPUs on a node. Returns the schedulers' GPU-seconds."""
    for job in jobs:
        api.wait(job, lambda now: now["state"] in (*FINISHED, "paused"))
    wait_until(lambda: charged(portal, api, jobs), 60, "the schedulers' records")
    theirs, their_runs = charged(portal, api, jobs)
    # The last times are asked for once the scheduler has shown the job gone.
    wait_until(lambda: are_timed(portal), 60, "the schedulers' times")
    ours, our_runs = counted(api)
    print({cluster: (round(ours[cluster], 1), theirs[cluster], their_runs[cluster]) for cluster in CLUSTERS})
    assert our_runs == their_runs
    assert ours == pytest.approx(theirs, rel=0.02)
    return theirs


def are_timed(portal):
    owned = "SELECT job.id FROM jobs_job job JOIN portal_user user ON user.id = owner_id WHERE username = 'mixed'"
    pending = f"SELECT 1 FROM jobs_submission WHERE (times_due IS NOT NULL OR NOT closed) AND job_id IN ({owned})"
    with contextlib.closing(sqlite3.connect(portal.home / "portal.sqlite3")) as database:
        return not database.execute(pending).fetchall()


def evict(api, jobs, start):
    """`jobs` says of each whether it gets no warning. Returns once all are at work again."""
    for job, hard in jobs.items():
        api.wait(job, lambda now: now["starts"] == start and now["state"] == "running")
        saves = len(api.events(job, "checkpoint"))
        api.wait(job, lambda _, job=job, saves=saves: len(api.events(job, "checkpoint")) > saves)
        api.call("POST", f"jobs/{job}/interrupt", json={"hard": hard})
    for job in jobs:
        api.wait(job, lambda now: now["starts"] == start + 1)


@pytest.fixture(scope="module")
def mixed(portal):
    """On each scheduler, a job that is evicted without warning after a save, and others that are left alone."""
    api = portal.client("mixed")
    steady = {api.submit(HTCONDOR, SLEEPER, pools=pool): 1 for pool in ("gpulab", "gpulab", "backfill")}
    steady[api.submit(SLURM, SLEEPER, gpus=2)] = 2
    evicted = {api.submit(cluster, WORKER, arguments="600"): 1 for cluster in CLUSTERS}
    for job in steady:
        api.wait(job, "running")
    long_enough = time.monotonic() + MIXED_SECONDS
    evict(api, dict.fromkeys(evicted, True), 1)
    yield api, steady | evicted, long_enough
    if any(api.get(f"jobs/{job}").json()["state"] not in FINISHED for job in steady | evicted):
        portal.cancel_all()


def test_staff_cancel_a_held_job_and_read_its_hours_in_the_browser(portal, page, mixed):
    """The mixed run goes on meanwhile, since it has to last a while anyway."""
    api = portal.client("hoarder")
    job = api.submit(HTCONDOR, SLEEPER, name="<b>hoard</b>")
    portal.login(f"condor_hold -reason 'a test of attention' {api.wait_for_output(job, 'awake')['scheduler_id']}")
    api.wait(job, "held")

    page.goto("/usage/attention")
    item = page.get_by_role("listitem").filter(has_text="<b>hoard</b>")
    expect(item).to_contain_text("a test of attention")
    item.get_by_text("Pause or cancel").click()
    item.get_by_label("Reason").fill("Held for <i>days</i>")
    item.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_role("status").last).to_contain_text(f"Job {job} is being cancelled")
    expect(item).to_have_count(0)
    assert api.wait(job, "cancelled")["reason"].endswith("Held for <i>days</i>")
    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_role("row").filter(has_text="hoarder")).to_contain_text("Held for <i>days</i>")

    page.get_by_role("link", name="Over time").click()
    page.get_by_label("By", exact=True).select_option("user")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".hours tr").filter(has_text="mixed")).to_contain_text("unknown")
    page.get_by_role("link", name="hoarder").click()
    expect(page.locator(".hours tr").filter(has_text="gpulab")).to_be_visible()
    expect(page.locator("figure canvas")).to_have_count(2)
    expect(page.locator(".u-legend").last).to_contain_text("practice-htcondor / gpulab")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").first.click()
    assert '"practice-htcondor","gpulab",' in download.value.path().read_text()
    page.set_viewport_size({"width": 375, "height": 700})
    for path in ("/usage", "/usage/history", "/usage/attention", "/usage/audit"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path


def test_a_mixed_run_with_evictions_is_within_two_percent_of_the_schedulers_records(portal, mixed):
    api, jobs, long_enough = mixed
    time.sleep(max(0, long_enough - time.monotonic()))
    for job in jobs:
        api.call("POST", f"jobs/{job}/cancel")
    theirs = compare(portal, api, jobs)
    total = api.get("usage/history").json()["total"]
    assert (total["evictions"], total["idle_gpu_hours"]) == (2, None)
    assert total["gpu_hours"] * 3600 == pytest.approx(theirs.total(), rel=0.02)
    assert total["lost_gpu_hours"] > 0 < total["saved_gpu_hours"]


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("accounting", ["", "1"], ids=["plain", "with-accounting"])
def test_so_is_a_long_run_with_pauses_several_nodes_and_starts_that_never_wrote(own_portal, accounting):
    own_portal.environment["GPUPORTAL_PRACTICE_ACCOUNTING"] = accounting
    portal = own_portal.start()
    api, staff = portal.client("mixed"), portal.client("boss", "--staff")
    jobs = {}

    def submit(cluster, script, gpus=1, **fields):
        job = api.submit(cluster, script, gpus=gpus, **fields)
        jobs[job] = gpus
        return job

    # Its environment takes a while and then fails, so the runner never writes.
    broken = "Environment.objects.create(cluster=c, name='broken', setup='sleep 8; false', position=9)"
    assert (
        portal.command("manage", "shell", "-c", f"for c in Cluster.objects.filter(practice=True): {broken}").returncode
        == 0
    )
    for job in [submit(cluster, "print(1)", environment="broken") for cluster in CLUSTERS]:
        assert api.wait(job, "failed")["starts"] == 0
    evicted = {
        submit(HTCONDOR, WORKER, 2, arguments="120"): True,
        submit(HTCONDOR, WORKER, arguments="120", pools="backfill"): False,
        submit(SLURM, WORKER, arguments="120", nodes=2): True,
        submit(SLURM, WORKER, arguments="120"): False,
    }
    stopped = [submit(cluster, SLEEPER) for cluster in CLUSTERS]
    evict(api, evicted, 1)
    evict(api, {job: not hard for job, hard in evicted.items()}, 2)
    api.cancel(stopped[0])
    api.pause(stopped[1])
    for job in evicted:
        api.wait(job, "succeeded", seconds=300)

    theirs = compare(portal, api, jobs)
    for job in evicted:
        api.call("DELETE", f"jobs/{job}")
    usage = staff.get("usage").json()
    assert sum(pool["gpu_hours"] for pool in usage["pools"]) * 3600 == pytest.approx(theirs.total(), rel=0.02)
    total = usage["total"]
    assert total["useful_gpu_hours"] + total["lost_gpu_hours"] == pytest.approx(total["gpu_hours"])
    assert total["lost_gpu_hours"] > 0 < total["saved_gpu_hours"]
