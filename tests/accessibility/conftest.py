import pytest
from django.core.cache import cache
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests import programs
from tests.accessibility.reader import Reader


@pytest.fixture
def reader(live_server, transactional_db, home, settings, monkeypatch):
    """Chromium before the web application, with no worker. A script error or a breach of the content policy fails.

    Playwright runs an event loop in this thread. Django then refuses queries unless told otherwise, and opens other
    connections than the fixtures'. So the browser lasts one test, and both are undone before the database is emptied.
    """
    settings.CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
    cache.clear()
    home.mkdir(exist_ok=True)
    monkeypatch.setattr("jobs.hints.send", lambda *_: None)  # there is no worker to wake
    # The live server would serve static files by itself, in place of portal.assets.
    monkeypatch.setattr("django.contrib.staticfiles.handlers.StaticFilesHandlerMixin._should_handle", lambda *_: False)
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=programs.chromium())
        reader = Reader(browser.new_page(base_url=live_server.url, reduced_motion="reduce"), live_server.url)
        yield reader
        browser.close()
        connections.close_all()
    assert reader.errors == []
