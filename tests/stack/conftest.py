import itertools

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import programs, receivers
from tests.stack.harness import Portal

_numbers = itertools.count()


@pytest.fixture(scope="session")
def smtp():
    with receivers.MailServer() as server:
        yield server


@pytest.fixture(scope="session")
def portal(tmp_path_factory, smtp):
    pace = {"GPUPORTAL_PATIENCE_SECONDS": "8", "GPUPORTAL_SAMPLE_SECONDS": "2"}
    portal = Portal(tmp_path_factory.mktemp("portal"), **pace, **smtp.variables)
    yield portal.start()
    portal.stop()
    assert "Traceback" not in (portal.home / "logs" / "web.log").read_text()


@pytest.fixture(scope="session")
def api(portal):
    return portal.client("program", "--staff")


@pytest.fixture
def own_portal(tmp_path):
    """One that is not started yet, for tests of starting and stopping."""
    portal = Portal(tmp_path)
    yield portal
    portal.stop()


@pytest.fixture(scope="module")
def chromium():
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=programs.chromium())


@pytest.fixture
def page(chromium, portal):
    """A new user's browser, signed in. A script error or a breach of the content policy fails the test."""
    page = chromium.new_page(base_url=portal.url)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
    page.goto(portal.command("link", f"user{next(_numbers)}", "--staff").stdout.strip())
    yield page
    page.context.close()
    assert faults == []
