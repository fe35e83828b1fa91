"""axe-core on every page. With SCREENSHOTS set to a folder, each is also saved there, in both modes."""

import os
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.urls import get_resolver, path, resolve
from django.views.generic import TemplateView
from playwright.sync_api import Error

from jobs.states import State
from portal import urls
from portal.api import api
from portal.models import ApiToken
from tests.accessibility import scenery
from tests.accessibility.reader import DESKTOP, PHONE
from tests.accessibility.tour import ADMIN, EMPTY, FILLED, NO_PAGES
from tests.routes.rules import OWNER, STAFF
from tests.routes.test_walk import Site, routes


def pattern(address):
    return resolve(urlsplit(address).path).route


def pattern_of(visit):
    return pattern(visit.path.format_map(defaultdict(lambda: 1)))


def rounds(visits):
    """Visits take the modes in turn. CI sees each route once, and the full run each visit in both modes."""
    firsts = {pattern_of(visit): visit for visit in reversed(FILLED + EMPTY)}.values()
    brief = pytest.param([visit for visit in visits if visit in firsts], 0, id="brief")
    whole = [pytest.param(visits, turn, id=f"whole-{turn}", marks=pytest.mark.full) for turn in (0, 1)]
    return pytest.mark.parametrize(("visits", "turn"), [brief, *whole])


def faults(reader, visit, address, mode):
    page = reader.page
    reader.use(mode)
    page.goto(address)
    if visit.act:
        visit.act(page)
    page.locator(visit.shows).first.wait_for()
    if folder := os.environ.get("SCREENSHOTS"):
        for each in (DESKTOP, PHONE):
            reader.use(each)
            reader.excess_width()
            page.screenshot(path=Path(folder, f"{visit.name}-{each[0]}.png"), full_page=True)
        reader.use(mode)
    reader.unfold()
    yield from reader.violations(visit.left_out)
    reader.use(PHONE)
    if excess := reader.excess_width():
        yield f"it is {excess} px wider than a phone"


def walk(reader, visits, people, ids, turn):
    found, present = [], None
    for number, visit in enumerate(visits, turn):
        if visit.who != present:
            reader.become(people.get(present := visit.who))
        mode = (DESKTOP, PHONE)[number % 2]
        try:
            found += [f"{visit.name} {mode}: {each}" for each in faults(reader, visit, visit.path.format(**ids), mode)]
        except Error as error:
            found.append(f"{visit.name} {mode} was not reached: {error}")
    assert not found, "\n".join(found)


@pytest.mark.slow
@rounds(EMPTY)
def test_the_pages_of_a_new_portal_are_accessible(alice, staff, reader, visits, turn):
    ApiToken.objects.all().delete()
    walk(reader, visits, {"alice": alice, "staff": staff}, {}, turn)


@pytest.mark.slow
@rounds(FILLED)
def test_the_pages_of_a_busy_portal_are_accessible(alice, bob, staff, reader, visits, turn):
    walk(reader, visits, {"alice": alice, "bob": bob, "staff": staff}, scenery.fill(alice, bob, staff), turn)


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("turn", [0, 1])
def test_our_forms_in_the_admin_site_are_accessible(staff, reader, turn):
    walk(reader, ADMIN, {"staff": staff}, {}, turn)


def is_no_page(response, body):
    return response.status_code == 405 or (response.status_code == 200 and "<html" not in body)


def unvisited(site):
    visited = {pattern_of(visit) for visit in EMPTY + FILLED}
    operations = api.get_openapi_schema()["paths"]
    return {
        route
        for method, route in routes()
        if method == "GET" and route not in NO_PAGES and route not in operations and not route.startswith("/admin/")
        if pattern(site.address(route)) not in visited
        if not any(is_no_page(*site.ask(role, method, route)[:2]) for role in (OWNER, STAFF))
    }


def test_only_a_new_page_is_missing_from_the_tour(alice, bob, staff, monkeypatch):
    new = path("new-page", TemplateView.as_view(template_name="404.html"))
    monkeypatch.setattr(urls, "urlpatterns", [*urls.urlpatterns, new])
    monkeypatch.setattr(get_resolver(), "url_patterns", urls.urlpatterns)
    assert unvisited(Site(alice, bob, staff)) == {"/new-page"}, "Add a Visit to tour.py, or a line to its NO_PAGES."


def test_the_tour_has_a_job_in_each_state():
    assert {f"job-{state}" for state in State.values} <= {visit.name for visit in FILLED}
