"""The rate of requests and the size of their bodies."""

import socket

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from redis import Redis as RedisClient

from gpuportal.practice import tools
from gpuportal.practice.redis import Redis
from portal.models import ApiToken
from portal.settings import limits
from portal.throttling import counters
from tests.people import upload

PAGE = {"Accept": "text/html"}


class Unread:
    def read(self, *_):
        raise AssertionError("The body was read.")

    readline = read


def post_unread(client, path, length, **headers):
    body = {"CONTENT_LENGTH": str(length), "CONTENT_TYPE": "multipart/form-data; boundary=x", "wsgi.input": Unread()}
    return client.generic("POST", path, headers=headers, **body)


@pytest.fixture
def three(settings):
    settings.MAX_REQUESTS = settings.MAX_STRANGER_REQUESTS = 3
    settings.REQUEST_WINDOW_SECONDS = 600


def test_the_api_refuses_a_flood_unread_and_says_when_to_come_back(alice, bob, three):
    assert [alice.get(route).status_code for route in ("jobs", "nothing", "me")] == [200, 404, 200]
    refused = post_unread(alice.api, "/api/v1/jobs", 1000)
    assert (refused.status_code, refused.json()["errors"]) == (429, {})
    assert f"3 in 600 seconds. This one was not carried out. Try again in {refused['Retry-After']} s" in refused.text
    assert 0 < int(refused["Retry-After"]) <= 600
    second = Client(headers={"Authorization": f"bearer {ApiToken.issue(alice.user)}"})
    assert second.get("/api/v1/me").status_code == 429
    assert (bob.get("me").status_code, alice.browser.get("/tokens").status_code) == (200, 200)


def test_a_page_says_so_and_a_script_gets_nothing_to_take_for_data(alice, bob, three):
    for _ in range(3):
        alice.page("/jobs")
    page = post_unread(alice.browser, "/jobs/new", 1000, **PAGE)
    assert (page.status_code, "<h1>Please wait</h1>" in page.text, "Retry-After" in page) == (429, True, True)
    poll = alice.browser.get("/jobs/1/charts", headers={"Accept": "*/*"})
    assert (poll.status_code, poll["Content-Type"]) == (429, "text/plain; charset=utf-8")
    assert "Jobs" in bob.page("/jobs")


def test_strangers_count_by_address_but_not_for_static_files_or_health(alice, three):
    paths = ("/sign-in", "/api/v1/jobs", "/nothing", "/sign-in", "/static/icon.svg", "/healthz")
    assert [Client().head(path).status_code for path in paths] == [200, 405, 404, 429, 200, 503]
    assert Client().get("/sign-in", REMOTE_ADDR="192.0.2.1").status_code == 200
    assert alice.get("me").status_code == alice.browser.get("/jobs").status_code == 200


def test_the_default_allows_forty_job_pages_or_thirty_fast_pollers():
    assert max(40 * 3, 30 * 5) <= limits.MAX_REQUESTS / limits.REQUEST_WINDOW_SECONDS


def test_counting_adds_no_query(alice):
    alice.get("me")
    for ask, table in ((lambda: alice.get("me"), "portal_apitoken"), (lambda: alice.page("/jobs"), "django_session")):
        with CaptureQueriesContext(connection) as queries:
            ask()
        assert sum(table in query["sql"] for query in queries) == 1


def test_an_oversize_upload_is_refused_from_its_length(alice):
    refused = post_unread(alice.api, "/api/v1/jobs", 600 << 20)
    assert refused.status_code == 413
    assert "600 MB is too large: a job's files may have 512 MB" in refused.json()["detail"]
    page = post_unread(alice.browser, "/jobs/new", 2 << 30, **PAGE)
    assert (page.status_code, "may have 512 MB" in page.text) == (413, True)


def test_a_strangers_upload_is_never_read(db):
    assert post_unread(Client(), "/jobs/new", 1 << 20).url == "/sign-in?next=/jobs/new"
    assert post_unread(Client(), "/api/v1/jobs", 1 << 20).status_code == 401
    for route in ("docs", "openapi.json"):
        client = Client(enforce_csrf_checks=True)
        client.get("/sign-in")
        assert post_unread(client, f"/api/v1/{route}", 1 << 20).status_code == 405


def test_far_too_many_files_or_too_much_text_is_named(alice, settings):
    settings.DATA_UPLOAD_MAX_NUMBER_FILES, settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2, 1000
    assert "Too many files: a job may have 200" in alice.refusal(413, files=[upload(name) for name in "abc"])
    forms = {"Too many files": {"files": [upload(name) for name in "abc"]}, "text fields": {"arguments": "x" * 2000}}
    for words, form in forms.items():
        page = alice.browser.post("/jobs/new", form, headers=PAGE)
        assert (page.status_code, words in page.text) == (413, True)


@pytest.fixture
def redis(tmp_path, settings):
    server = Redis(tmp_path, tools.install_redis(print))
    server.start()
    settings.REDIS_URL = f"unix://{server.socket}?db=1"
    yield server
    server.stop()


@pytest.mark.slow
def test_processes_share_their_counts_and_go_back_to_redis_when_it_returns(redis, monkeypatch):
    def is_allowed_in_a_new_process():
        counters.store.cache_clear()
        return counter.take() == 0

    monkeypatch.setattr(counters, "TIMEOUT_SECONDS", 30)
    monkeypatch.setattr(counters, "RETRY_SECONDS", 0)
    counter = counters.Counter("a", 2, 600)
    counter.take()
    counter.give_back()
    assert [is_allowed_in_a_new_process() for _ in range(3)] == [True, True, False]
    assert 500 < counter.take() <= 600
    redis.stop()
    assert [counter.take() == 0 for _ in range(3)] == [True, True, False]
    redis.start()
    counter.take()
    with RedisClient(unix_socket_path=str(redis.socket), db=1) as client:
        assert client.mget(client.keys()) == [b"1"]


def test_a_redis_that_hangs_is_asked_once_and_limits_still_hold(alice, settings, three, monkeypatch):
    monkeypatch.setattr(counters, "RETRY_SECONDS", 600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.REDIS_URL = f"redis://127.0.0.1:{silent.getsockname()[1]}/0"
        assert [alice.get("me").status_code for _ in range(4)] == [200, 200, 200, 429]
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
