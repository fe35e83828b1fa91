"""What a job page's poll brings, and to whom."""

import contextlib
import json
import re
from datetime import timedelta
from types import SimpleNamespace

from django.utils import timezone

from clusters.models import Account
from jobs import logs, series
from jobs.models import Job
from jobs.transitions import locked
from jobs.views import crowding, live
from tests import labs
from tests.jobs.test_pages import HOSTILE, poll_url


def news(update):
    return {name: json.loads(text) for name, text in re.findall(r'id="news-(\w+)"[^>]*>([^<]*)</script>', update)}


@contextlib.contextmanager
def crowd(pace, polls):
    with contextlib.ExitStack() as under_way:
        for _ in range(polls):
            under_way.enter_context(pace.poll())
        yield


def test_a_poll_brings_what_has_grown_as_its_own_route_would(alice):
    job = alice.submit()
    url = poll_url(alice.page(job.get_absolute_url()))
    with locked(job.pk) as current:
        logs.append(current, f"one\n{HOSTILE}\n".encode())
        series.append(current, {HOSTILE: [(1, 0.5)]})
    routes = {"logSize": "log/view?offset=4", "points": "charts", "readings": "telemetry"}
    wanted = {name: alice.browser.get(f"/jobs/{job.pk}/{route}").json() for name, route in routes.items()}
    assert news(alice.page(f"{url}&logSize=4&offset=4&points=0&readings=7")) == wanted
    assert news(alice.page(f"{url}&logSize={current.log_size}&offset=x&points=1&readings=0")) == {}


def test_pages_share_a_rendering_but_never_the_owners_with_others(alice, bob, staff, django_assert_max_num_queries):
    lab = labs.group("vision", alice, bob, staff)
    job = alice.submit(group="vision")
    url = f"/jobs/{job.pk}/live?stamp=old"
    assert "Job folder" in alice.page(url)
    shown = bob.page(url)
    assert "Job folder" not in shown
    with django_assert_max_num_queries(3):
        assert staff.page(url) == shown
    lab.memberships.filter(user=bob.user).delete()
    assert bob.browser.get(url).status_code == 404
    assert bob.browser.get(f"/jobs/{'9' * 30}/live").status_code == 404


def test_a_poll_tells_of_a_silence_that_only_time_has_made_long(alice, settings):
    job = alice.submit()
    Job.objects.update(state="running", silent_since=timezone.now() - timedelta(seconds=100))
    url = poll_url(alice.page(job.get_absolute_url()))
    assert alice.browser.get(url).status_code == 204
    settings.SILENT_SECONDS = 50
    assert "Unprotected so far" in alice.page(url)


def test_polls_that_pile_up_are_answered_and_asked_to_come_later(alice, monkeypatch):
    url = poll_url(alice.page(alice.submit().get_absolute_url()))
    monkeypatch.setattr(live, "_crowding", crowding.Crowding())
    monkeypatch.setattr(crowding.random, "random", lambda: 0.5)
    for others, wait in ((0, None), (crowding.CROWD - 1, "2"), (2 * crowding.CROWD, "3"), (0, None)):
        with crowd(live._crowding, others):
            answer = alice.browser.get(url)
        assert (answer.status_code, answer.get("Retry-After")) == (204, wait)


def test_crowds_that_go_on_slow_every_page_until_they_have_long_been_over(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1000.0)
    monkeypatch.setattr(crowding, "time", clock)
    pace = crowding.Crowding()

    def waits_of_lone_polls():
        waits = set()
        for _ in range(200):
            with pace.poll() as seconds:
                waits.add(seconds)
        return waits

    for _ in range(100):
        with crowd(pace, crowding.CROWD - 1):
            pass
    assert waits_of_lone_polls() == {1}
    for _ in range(100):
        with crowd(pace, 16):
            pass
    assert waits_of_lone_polls() == {crowding.LONGEST_SECONDS}
    clock.monotonic = lambda: 1050.0
    assert waits_of_lone_polls() == {2, 3}
    clock.monotonic = lambda: 1100.0
    assert waits_of_lone_polls() == {1}


def test_polls_that_are_refused_leave_no_crowd_behind(alice):
    url = poll_url(alice.page(alice.submit().get_absolute_url()))
    for _ in range(crowding.CROWD):
        assert alice.browser.get("/jobs/999999/live").status_code == 404
    assert "Retry-After" not in alice.browser.get(url)


def test_a_second_outage_is_not_told_with_the_time_of_the_first(alice):
    path = alice.submit().get_absolute_url()
    url = poll_url(alice.page(path))
    for days in (9, 2):
        Account.objects.update(problem="Timed out.", last_contact=timezone.now() - timedelta(days=days))
        assert "No contact" in (update := alice.page(url))
        assert poll_url(update) == poll_url(alice.page(path))
