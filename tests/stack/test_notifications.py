"""From the page in Chromium, through the Celery worker, to a real mail server and a webhook."""

import pytest
from playwright.sync_api import expect

from gpuportal.practice.processes import wait_until
from tests.receivers import Receiver

pytestmark = pytest.mark.slow


def test_a_real_jobs_failure_arrives_by_mail_and_webhook(page, portal, smtp):
    api = portal.client(page.locator(".who span").inner_text())
    page.get_by_role("button", name="your account").click()
    page.get_by_role("link", name="Notifications").click()
    page.get_by_label("Mail address").fill("ada@example.invalid")
    page.get_by_role("button", name="Save address").click()
    with Receiver() as receiver:
        page.get_by_role("link", name="Allow a host").click()
        page.locator("#id_host").fill("127.0.0.1")
        page.locator("#id_port").fill(str(receiver.port))
        page.locator("#id_scheme").select_option("http")
        page.locator("#id_is_internal").check()
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_text("was added successfully")).to_be_visible()
        page.goto("/notifications")
        page.get_by_label("Webhook address").fill(receiver.url)
        page.get_by_label("Format").select_option("json")
        page.get_by_role("button", name="Add webhook").click()
        expect(page.locator("#signing-secret")).to_contain_text("whsec_")

        job = api.submit("practice-slurm", "import not_installed", gpus=0, name="first try")
        receiver.answers += [b"HTTP/1.0 404 Not Found\r\n\r\n"]
        page.get_by_role("form", name="127.0.0.1").get_by_role("button", name="Send a test").click()
        expect(page.locator("#deliveries")).to_contain_text("127.0.0.1 answered 404")
        (finding,) = api.wait(job, "failed")["findings"]
        wait_until(lambda: api.get("notifications/deliveries").text.count('"state": "sent"') == 2, 30, "the news")

    (mail,) = smtp.to("ada@example.invalid")
    assert mail["Subject"] == f"Job {job} failed: first try"
    assert finding["advice"] in mail.get_content() and f"{portal.url}/jobs/{job}" in mail.get_content().split()
    assert sorted(post.json["type"] for post in receiver.posts) == ["job.failed", "test"]
    assert "hush" not in portal.logs()
