"""The usage page in Chromium, against the real schedulers."""

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.stack.harness import SLEEPER

pytestmark = pytest.mark.slow
BY_HAND = r"""
    printf 'executable=/bin/sleep\narguments=600\nrequest_gpus=2\n+WantGPULab=true\n+ByHand=true\nqueue 2\n' |
        condor_submit
    sbatch -J by-hand -p preempt --gres=gpu:2 -o /dev/null --wrap 'sleep 600'
"""


def test_portal_jobs_and_jobs_submitted_by_hand_are_counted_apart(page, portal, api):
    def shows(cluster, pool, figures):
        row = page.get_by_role("region", name=cluster).get_by_role("row", name=pool)
        expect(row.locator("td[data-label]:not([data-label=Wait])")).to_have_text(figures.split(), timeout=60_000)

    jobs = [api.submit("practice-htcondor", SLEEPER), api.submit("practice-slurm", SLEEPER)]
    page.goto("/usage?range=hour")
    for job in jobs:
        api.wait(job, "running")
    portal.login(BY_HAND)
    try:
        # With no reload: GPUs, portal, others, elsewhere, free, offline and queued.
        shows("practice-htcondor", "GPU Lab", "4 1 2 0 1 0 1")
        shows("practice-htcondor", "Whole cluster", "8 1 2 5 0 1")
        shows("practice-slurm", "normal", "4 1 0 2 1 0 0")
        shows("practice-slurm", "preempt", "4 0 2 1 1 0 0")
        shows("practice-slurm", "Whole cluster", "4 1 2 1 0 0")

        page.get_by_role("link", name="Year").click()
        expect(page.locator("#occupancy figure canvas")).to_have_count(6)
        expect(page.locator("#occupancy figure").first.locator(".u-series").last).to_have_text("GPUs4")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as CSV").click()
        assert '"pool","practice-htcondor","gpulab","",4,3,1,2,0,1,0,1,' in download.value.path().read_text()
        families = {each.name: each.samples for each in text_string_to_metric_families(api.get("metrics").text)}
        assert sum(each.value for each in families["gpuportal_cluster_gpus"]) == 12
        page.goto("/jobs/new")
        expect(page.locator("#free-gpulab")).to_contain_text("1 of 4 GPUs free")
    finally:
        portal.login("condor_rm -constraint ByHand; scancel --name=by-hand")
        for job in jobs:
            api.cancel(job)
