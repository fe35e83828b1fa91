"""GPU-hours: their parts, their range, and who sees whose."""

import csv
import io
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from pytest import approx

from clusters.models import Cluster
from jobs.models import Group, Start
from tests import labs
from tests.jobs.test_occupancy import metrics

DAY = datetime(2026, 3, 2, tzinfo=UTC)
MARCH = "since=2026-03-01&until=2026-03-31"
PARTS = ("", "useful_", "idle_", "lost_", "saved_", "unmeasured_")


def spend(person, began, ended, saved=None, **fields):
    """Times are in hours from DAY."""
    began, ended, saved = (hour if hour is None else DAY + timedelta(hours=hour) for hour in (began, ended, saved))
    fields = {"cluster": Cluster.objects.get(name="practice-slurm"), "pool": "normal", "gpus": 1, **fields}
    times = {"began": began, "last_seen": began, "ended": ended, "last_save": saved}
    return Start.objects.create(owner=person.user, number=1, **times, **fields)


def parts(figures):
    return tuple(figures[f"{part}gpu_hours"] for part in PARTS)


def history(person, query=MARCH):
    response = person.get(f"usage/history?{query}")
    assert response.status_code == 200, response.content
    return response.json()


def test_an_idle_hour_that_an_eviction_lost_counts_once(alice):
    seconds = {"measured": 20 * 3600, "idle": 6 * 3600, "measured_at_save": 16 * 3600, "idle_at_save": 2 * 3600}
    spend(alice, 0, 10, saved=8, gpus=2, evicted=True, **seconds)
    assert parts(history(alice)["total"]) == approx((20, 14, 2, 4, 16, 0))
    assert parts(history(alice, "since=2026-03-02T04:00&until=2026-03-02T09:00")["total"]) == approx(
        (10, 7, 1, 2, 8, 0)
    )
    last_hour = history(alice, "since=2026-03-02T11:00+02:00&until=2026-03-03")["total"]
    assert (*parts(last_hour), last_hour["starts"], last_hour["evictions"]) == approx((2, 0, 0, 2, 0, 0, 1, 1))


def test_idle_is_unknown_without_telemetry_and_a_least_figure_with_some(alice):
    spend(alice, 0, 4)
    spend(alice, 24, 26, pool="preempt", measured=7200, idle=1800)
    answer = history(alice)
    assert [parts(row) for row in answer["rows"]] == [(4, 4, None, 0, 0, 4), (2, 1.5, 0.5, 0, 0, 0)]
    assert [step["idle_gpu_hours"] for step in answer["steps"][:4]] == [0, None, 0.5, 0]
    page = alice.page(f"/usage/history?{MARCH}")
    assert ">unknown<" in page
    assert "≥ 0.50" in page


def test_a_running_start_counts_until_now_and_no_further(alice):
    spend(alice, (timezone.now() - DAY) / timedelta(hours=1) - 3, None, gpus=4)
    assert history(alice, "until=2999-01-01&since=2026-01-01")["total"]["gpu_hours"] == approx(12, abs=0.05)
    assert history(alice, "since=2998-01-01&until=2999-01-01")["rows"] == []


@pytest.mark.parametrize("hours", [7, 100, 2000, 20_000])
def test_every_step_matches_a_count_by_hand(staff, hours):
    chance, starts = random.Random(hours), []
    for number in range(40):
        began = chance.uniform(-1.2 * hours, 0.1 * hours)
        ended = began + chance.uniform(0, hours / 3)
        saved, evicted = chance.choice([None, chance.uniform(began - 1, ended + 1)]), chance.random() < 0.5
        starts.append(spend(staff, began, ended, saved, evicted=evicted, gpus=number % 3, pool=f"p{number % 8}"))
    answer = history(staff, f"since={DAY - timedelta(hours=hours, minutes=7):%FT%R}&until={DAY:%FT%R}")

    def within(step, began, ended):
        since, until = (datetime.fromisoformat(step[edge]) for edge in ("since", "until"))
        return max(0, (min(ended, until) - max(began, since)) / timedelta(hours=1))

    for step in [*answer["steps"], {**answer, **answer["total"]}]:
        total = sum(each.gpus * within(step, each.began, each.ended) for each in starts)
        lost = sum(
            each.gpus * within(step, max(each.began, each.last_save or each.began), each.ended)
            for each in starts
            if each.evicted
        )
        assert parts(step)[:2] + parts(step)[3:4] == approx((total, total - lost, lost), abs=1e-4)
    rows = [row["gpu_hours"] for row in answer["rows"]]
    assert [sum(line["gpu_hours"]) for line in answer["lines"]] == approx([*rows[:5], sum(rows[5:])], abs=1e-4)


@pytest.fixture
def lab(alice, bob, staff):
    lab = Group.objects.create(name="vision")
    for person in (alice, bob, staff):
        lab.memberships.create(user=person.user, is_lead=person is alice)
    spend(alice, 0, 1, group=lab)
    spend(bob, 0, 2, group=lab)
    spend(bob, 0, 4, pool="preempt")
    return lab


def test_staff_see_all_a_lead_their_group_and_a_user_their_own(lab, alice, bob, staff):
    def seen(person, query, name):
        return {row[name]: row["gpu_hours"] for row in history(person, f"{MARCH}&{query}")["rows"]}

    assert seen(staff, "by=user", "user") == {"bob": 6, "alice": 1}
    assert seen(staff, "by=group", "group") == {"vision": 7}
    assert seen(staff, "by=group&counting=shared", "group") == {None: 4, "vision": 3}
    assert seen(staff, "user=bob", "pool") == {"preempt": 4, "normal": 2}
    assert seen(alice, "group=vision", "user") == {"bob": 6, "alice": 1, "staff": 0}
    assert seen(alice, "group=vision&counting=shared", "user") == {"bob": 2, "alice": 1, "staff": 0}
    assert seen(alice, "group=vision&user=bob&by=pool&counting=shared", "pool") == {"normal": 2}
    assert seen(alice, "by=user", "user") == {"alice": 1}
    assert seen(bob, "by=group&counting=shared", "group") == {None: 4, "vision": 2}
    assert seen(bob, "group=vision&user=bob", "user") == {"bob": 6}
    assert ">bob</a>" in alice.page(f"/usage/history?{MARCH}&group=vision")
    for person, query in ((bob, "group=vision"), (bob, "group=none"), (bob, "user=alice"), (alice, "user=bob")):
        for route in ("usage/history", "usage/history.csv"):
            assert person.get(f"{route}?{query}").status_code == 403
            assert person.browser.get(f"/{route}?{query}").status_code == 403


def test_a_groups_hours_are_those_that_its_limits_count(alice, bob, staff):
    labs.group("vision", bob, leads=[alice], guests=[staff])
    labs.group("speech", bob)
    for person, hours in ((alice, 1), (bob, 2), (staff, 4), (staff, 8)):
        last = labs.spend(person, hours)
    Start.objects.filter(pk=last.pk).update(owner=None)
    assert history(staff, "until=2020-01-01&by=group")["lines"] == []
    until = f"until={timezone.now() + timedelta(days=1):%F}"

    answer = history(staff, f"{until}&by=group")
    hours = {row["group"]: row["gpu_hours"] for row in answer["rows"]}
    assert hours == approx({None: 12, "vision": 3, "speech": 2}, rel=0.01)
    for name in ("vision", "speech"):
        assert hours[name] == approx(staff.get(f"groups/{name}").json()["used"]["gpu_hours"], rel=0.01)
    assert answer["total"]["gpu_hours"] == approx(15, rel=0.01)
    lines = {line["label"]: sum(line["gpu_hours"]) for line in answer["lines"]}
    assert lines == approx({"No group": 12, "speech + vision": 2, "vision": 1}, rel=0.01)
    assert "several groups" in staff.page("/usage/history?by=group")

    assert [row["group"] for row in history(alice, f"{until}&group=vision&by=group")["rows"]] == ["vision"]
    page = alice.page(re.search(r'href="(/usage/history\?[^"]+)"', alice.page("/groups/vision"))[1])
    assert ("Usage of vision" in page, ">bob</a>" in page, ">staff</a>" in page) == (True, True, False)


def test_prometheus_has_each_part_of_the_hours_and_no_idle_that_is_unknown(staff):
    now = (timezone.now() - DAY) / timedelta(hours=1)
    spend(staff, now - 11, now - 1, saved=now - 3, evicted=True, measured_at_save=8 * 3600, idle_at_save=3600)
    spend(staff, now - 3, now - 1, pool="retired")
    found = metrics(staff)
    for pool, hours in (("normal", (10, 7, 1, 2, 8, 0)), ("retired", (2, 2, None, 0, 0, 2))):
        figures = [found.get((f"pool_{part}gpu_hours", "practice-slurm", pool)) for part in PARTS]
        assert figures == approx(hours, abs=0.01)


def test_the_pools_route_takes_a_range_and_counts_pools_that_are_gone(lab, alice, staff):
    spend(alice, 0, 8, pool="retired")
    answer = staff.get("usage?since=2026-03-02T00:30Z&until=2026-03-02").json()
    assert {pool["pool"]: pool["gpu_hours"] for pool in answer["pools"] if pool["gpu_hours"]} == {
        "normal": 2,
        "preempt": 3.5,
    }
    assert (answer["total"]["gpu_hours"], answer["until"]) == (13, "2026-03-03T00:00:00Z")


@pytest.mark.parametrize(
    ("query", "status", "said"),
    [
        ("since=3/1/26", 422, "is not a date"),
        ("since=2026-03-02&until=2026-03-01", 422, "must be before"),
        ("since=2990-01-01", 422, "in the future"),
        ("until=9999-12-31", 422, "Choose a year"),
        ("counting=all", 422, "Choose members"),
        ("by=node", 422, "Choose pool"),
        ("group=visoin%00", 404, "no group “visoin”"),
    ],
)
def test_a_bad_selection_is_named(staff, query, status, said):
    answer, page = staff.get(f"usage/history?{query}"), staff.browser.get(f"/usage/history?{query}")
    assert (answer.status_code, page.status_code) == (status, status)
    assert said in answer.json()["detail"]
    assert said in page.text


def test_names_stay_text_in_spreadsheets_and_pages(alice):
    spend(alice, 0, 2, pool="=1+</script>")

    def table(query):
        return list(
            csv.reader(io.StringIO(alice.get(f"usage/history.csv?{MARCH}&{query}").content.decode("utf-8-sig")))
        )

    header, row = table("by=pool")
    assert dict(zip(header[:5], row, strict=False)) == {
        **{"cluster": "practice-slurm", "pool": "'=1+</script>"},
        **{"gpu_hours": "2.0", "useful_gpu_hours": "2.0", "idle_gpu_hours": ""},
    }
    assert table("table=steps")[2][:3] == ["2026-03-02 00:00:00", "2026-03-03 00:00:00", "2.0"]
    assert "=1+</script>" not in alice.page(f"/usage/history?{MARCH}")


def test_the_page_takes_a_few_queries_however_many_rows_it_has(staff, django_assert_max_num_queries):
    for number in range(30):
        spend(staff, number, number + 1, group=Group.objects.create(name=f"lab{number}"))
    with django_assert_max_num_queries(7):
        assert "25 others" in staff.page(f"/usage/history?{MARCH}&by=group&counting=shared")
    for group in Group.objects.all():
        group.memberships.create(user=staff.user)
    with django_assert_max_num_queries(8):
        assert "several groups" in staff.page(f"/usage/history?{MARCH}&by=group")
