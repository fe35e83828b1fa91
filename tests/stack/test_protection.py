"""What a person is told of a script's protection, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.stack.harness import ROOT, SLEEPER
from tests.stack.test_browser import TRAINING, choose, press

pytestmark = pytest.mark.slow
TWO_LINES = "from gpuportal import epochs\nfor epoch in epochs(n, model=model, optimizer=optimizer):"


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
