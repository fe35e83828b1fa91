"""No query string or field makes the portal fail, and pages of a list add up to the list."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.models import Job
from tests.properties.inputs import NUMBERS, check_storable, fewer, json_values, texts

ROUTES = [
    *("/jobs", "/jobs/new", "/jobs/new/options", "/jobs/{job}/live", "/jobs/{job}/log", "/jobs/{job}/log/view"),
    *("/jobs/{job}/files", "/jobs/{job}/charts", "/compare", "/compare/chart", "/compare/csv", "/sweeps"),
    *("/sweeps/{sweep}", "/usage", "/usage/history", "/usage/history.csv", "/usage/occupancy", "/usage/occupancy.csv"),
    *("/usage/audit", "/environments/new", "/datasets", "/notifications/deliveries"),
    *("/api/v1/jobs", "/api/v1/jobs/{job}/log", "/api/v1/jobs/{job}/events", "/api/v1/jobs/{job}/files"),
    *("/api/v1/sweeps", "/api/v1/compare", "/api/v1/usage/audit", "/api/v1/usage/history"),
]
PARAMETERS = [
    *("limit", "offset", "before", "page", "q", "state", "cluster", "sweep", "jobs", "metric", "sort", "lowest"),
    *("from", "to", "range", "seen", "stamp", "table", "path", "group", "user", "by", "pool"),
]
FIELDS = [
    *("name", "arguments", "variables", "outputs", "entry", "gpus", "memory_mb", "minutes", "seed", "pools", "group"),
    *("checkpoint_minutes", "requirements", "gpu_model", "environment", "datasets", "start_from", "secrets"),
]
values = st.sampled_from([*NUMBERS, "1", "\0", "a\0", "0001-01-01", "9999-12-31", "2026-02-30"]) | texts


@pytest.fixture
def sweep(staff):
    return staff.send("sweeps", grid="--seed 1..7").json()["id"]


@given(st.sampled_from(ROUTES), st.dictionaries(st.sampled_from(PARAMETERS), values, min_size=1, max_size=6))
def test_any_query_string_is_answered_or_refused(staff, sweep, route, query):
    job = Job.objects.last()
    client = staff.api if route.startswith("/api/") else staff.browser

    assert client.get(route.format(job=job.pk, sweep=sweep), query).status_code < 500


@given(st.dictionaries(st.sampled_from(FIELDS), values | json_values, min_size=1, max_size=3))
def test_any_field_of_a_job_is_taken_or_refused(staff, sweep, fields):
    job = Job.objects.last()

    response = staff.api.post(f"/api/v1/jobs/{job.pk}/rerun", fields, content_type="application/json")

    assert response.status_code in (201, 404, 413, 422), response.content
    check_storable([*Job.objects.filter(sweep=None).values()[:1]])


@fewer(8)
@given(st.integers(1, 8), st.integers(0, 8))
def test_the_pages_of_a_list_hold_each_row_once(staff, sweep, limit, offset):
    def ids(response):
        rows = response.json()
        return [row["id"] for row in (rows["items"] if isinstance(rows, dict) else rows)]

    found = ids(page := staff.get(f"jobs?limit={limit}&offset={offset}"))
    while link := re.fullmatch(r'<(.*)>; rel="next"', page.get("Link", "")):
        found += ids(page := staff.api.get(link[1]))

    assert found == list(Job.objects.order_by("-pk").values_list("pk", flat=True))[offset:]
