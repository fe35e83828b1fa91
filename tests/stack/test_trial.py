"""Trial runs on the practice clusters, and their buttons in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.stack.harness import CLUSTERS, FINISHED
from tests.stack.test_browser import TRAINING, choose, press
from tests.stack.test_interruptions import chirp
from tests.workers.test_trial_runs import LOOP

pytestmark = pytest.mark.slow
HTCONDOR, SLURM = CLUSTERS


def ended(api, number):
    job = api.wait(number, lambda job: job["state"] in FINISHED, 180)
    return job, {check["name"]: check for check in job["trial"]["checks"]}


def test_a_trial_on_each_scheduler_and_then_the_real_job(page, api):
    on_slurm = api.submit(SLURM, LOOP, trial="true")
    page.goto("/jobs/new")
    choose(page, "Script", "train.py", LOOP)
    page.get_by_label("Cluster").select_option(HTCONDOR)
    page.get_by_role("button", name="Trial run").dblclick()
    expect(page.locator("#heading")).to_contain_text("trial run")
    expect(page.locator("#trial")).to_contain_text("The trial passed", **TRAINING)
    expect(page.locator("#check-save")).to_contain_text("Sending that to the job folder took")
    press(page, "Submit the real job")
    expect(page.locator("#log")).to_contain_text("epoch 0 in 0001")
    expect(page.locator("#heading")).not_to_contain_text("trial run")
    press(page, "Cancel")
    page.goto("/jobs")
    expect(page.locator("#jobs tbody tr")).to_have_count(2)

    job, checks = ended(api, on_slurm)
    assert (job["state"], job["starts"], checks["resume"]["result"]) == ("succeeded", 1, "passed")


def test_enter_submits_the_real_job_also_after_going_back_from_a_trial(page):
    page.goto("/jobs/new")
    choose(page, "Script", "train.py", "print(1)")
    # The form's own listeners run first, so this leaves the page as the browser's history would keep it.
    page.evaluate("addEventListener('submit', (event) => event.preventDefault(), {once: true})")
    press(page, "Trial run")
    expect(page.get_by_role("button", name="Submit job")).to_be_disabled()
    page.evaluate("dispatchEvent(new Event('pageshow'))")
    page.get_by_label("CPUs").press("Enter")
    expect(page.locator("#heading")).to_contain_text("train.py")
    expect(page.locator("#trial")).to_have_count(0)


@pytest.mark.full
def test_without_chirp(api, portal):
    with chirp(portal, False):
        job, checks = ended(api, api.submit(HTCONDOR, LOOP, trial="true"))
    assert (job["state"], job["trial"]["verdict"], job["starts"]) == ("succeeded", "passed", 1)
    assert "chirp off" in checks["save"]["reason"]


@pytest.mark.full
@pytest.mark.parametrize("cluster", CLUSTERS)
def test_too_little_memory(api, cluster):
    script = f"held = b'x' * (600 << 20)\nimport time; time.sleep(15)\n{LOOP}"
    job, checks = ended(api, api.submit(cluster, script, trial="true", memory_mb=200))
    assert (job["state"], checks["memory"]["result"]) == ("failed", "failed")
    assert len(api.get(f"jobs/{job['id']}/submissions").json()) == 1


@pytest.mark.full
@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_real_eviction_and_a_cancel(api, cluster):
    script = f"print('loading')\nimport time; time.sleep(4)\n{LOOP}"
    evicted = api.submit(cluster, script, trial="true")
    api.wait_for_output(evicted, "loading")
    api.call("POST", f"jobs/{evicted}/interrupt")
    job, _ = ended(api, evicted)
    assert (job["state"], job["trial"]["verdict"], job["starts"]) == ("succeeded", "passed", 2)

    cancelled = api.submit(cluster, script, trial="true")
    api.wait_for_output(cancelled, "loading")
    assert api.cancel(cancelled)["trial"]["verdict"] == "cancelled"
