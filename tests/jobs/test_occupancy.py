"""From a census to the page, the form, the exports and the history."""

import csv
import importlib
import io
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from django.apps import apps
from django.core.cache import cache
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from clusters import leases, presets
from clusters.models import Account, Cluster, Pool, PoolHour, PoolSample
from gpuportal.schedulers.census import Census, Counts, Tally
from jobs.models import Start
from jobs.occupancy import history, samples, waits

BUSY = Tally({"A100": Counts(portal=1, others=2, free=3, offline=4), "H100": Counts(elsewhere=5)}, queued=7)
IDLE = Tally({"A100": Counts(free=15)}, queued=0)
PAGES = ("/usage", "/usage/now.csv", "/usage/occupancy", "/usage/occupancy.csv")


class Counter:
    """Counts practice-htcondor, whose pool gpulab has all the GPUs, by a clock of its own."""

    def __init__(self):
        self.now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
        self.cluster = Cluster.objects.get(name="practice-htcondor")
        self.cluster.sample_seconds = 300
        self.cluster.save()
        self.pool = self.cluster.pools.get(name="gpulab")
        self.lease = leases.acquire(self.cluster.accounts.get().pk)

    def count(self, tally=BUSY, minutes_later=0):
        self.now += timedelta(minutes=minutes_later)
        pools = list(self.cluster.pools.all())
        census = Census(tally, {pool.name: tally if pool == self.pool else Tally({}, 0) for pool in pools})
        samples.store(self.lease, self.cluster, pools, census)

    def means(self, name="day", count="in_use"):
        return history.over(history.RANGES[name]).pools[self.pool][count]


@pytest.fixture
def counter(registered, settings, monkeypatch):
    settings.CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
    cache.clear()
    counter = Counter()
    monkeypatch.setattr(timezone, "now", lambda: counter.now)
    return counter


def now(staff):
    return staff.get("usage/now").json()["clusters"][0]


def metrics(staff):
    families = text_string_to_metric_families(staff.get("metrics").text)
    return {
        (sample.name.removeprefix("gpuportal_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def table(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def start_after(person, seconds, days_ago=0):
    """A job that was held back for an hour, then queued for that long, and was later started again."""
    job, queued = person.submit(), timezone.now() - timedelta(days=days_ago, hours=5)
    job.submissions.update(created=queued - timedelta(hours=1))
    job.events.create(kind="state", state="queued", time=queued)
    job.events.create(kind="state", state="queued", time=queued + timedelta(hours=3))
    for number, began in enumerate([queued + timedelta(seconds=seconds), queued + timedelta(hours=4)], 1):
        place = {"submission": job.submissions.get(), "cluster": job.cluster, "pool": "gpulab", "folder": str(number)}
        Start.objects.create(job=job, number=number, gpus=1, began=began, last_seen=began, ended=began, **place)


def test_only_staff_see_the_usage(alice, staff):
    for route in ("usage/now", "metrics"):
        assert [person.get(route).status_code for person in (alice, staff)] == [403, 200]
        assert Client().get(f"/api/v1/{route}").status_code == 401
    for path in PAGES:
        assert [client.get(path).status_code for client in (Client(), alice.browser, staff.browser)] == [302, 403, 200]
    assert staff.browser.get("/usage/occupancy?range=century").status_code == 404


def test_no_data_is_never_zero(counter, staff):
    assert [now(staff)[name] for name in ("counted", "gpus", "free", "queued")] == [None] * 4
    assert "Not counted yet" in staff.page("/usage")
    assert not [key for key in metrics(staff) if key[0] in ("pool_gpus", "sample_age_seconds", "pool_queued_jobs")]

    counter.count()
    assert [pool["gpus"] for pool in now(staff)["pools"]] == [15, None, None, None]
    assert "lists no GPUs for this pool" in staff.page("/usage")
    assert words(staff.page("/jobs/new")).count("GPUs free") == 1


def test_a_census_reads_the_same_everywhere(counter, staff, alice):
    counter.count()
    alice.submit()
    Account.objects.filter(cluster=counter.cluster).update(problem="Timed out.")
    figures = {"gpus": 15, "in_use": 3, "portal": 1, "others": 2, "elsewhere": 5, "free": 3, "offline": 4, "queued": 7}

    assert now(staff)["pools"][0].items() >= figures.items()
    assert [(each["model"], each["gpus"]) for each in now(staff)["pools"][0]["models"]] == [("A100", 10), ("H100", 5)]
    assert "GPU Lab 15 1 2 5 3 4 7 – A100 10 1 2 0 3 4 H100 5" in words(staff.page("/usage"))  # noqa: RUF001
    assert "3 of 15 GPUs free 7 jobs queued" in words(alice.page("/jobs/new"))
    row = next(row for row in table(staff.browser.get("/usage/now.csv")) if row["level"] == "pool")
    assert {name: int(row[name]) for name in figures} == figures
    assert (
        metrics(staff).items()
        >= {
            ("pool_gpus", "practice-htcondor", "A100", "gpulab", "others"): 2,
            ("cluster_gpus", "practice-htcondor", "A100", "free"): 3,
            ("pool_queued_jobs", "practice-htcondor", "gpulab"): 7,
            ("jobs", "submitting"): 1,
            ("jobs", "failed"): 0,
            ("connections_down", "practice-htcondor"): 1,
            ("connections_down", "practice-slurm"): 0,
            ("pool_gpu_hours", "practice-slurm", "normal"): 0,
        }.items()
    )


def test_a_models_name_stays_text(counter, staff):
    name = '=1+"<b>\\'
    counter.count(Tally({name: Counts(free=1), "items": Counts(free=1)}, None))

    assert "=1+&quot;&lt;b&gt;" in staff.page("/usage")
    assert f"'{name}" in [row["model"] for row in table(staff.browser.get("/usage/now.csv"))]
    assert metrics(staff)["cluster_gpus", "practice-htcondor", name, "free"] == 1


def test_stale_counts_say_their_age(counter, staff):
    counter.count()
    counter.now += timedelta(hours=2)

    assert [now(staff)[name] for name in ("stale", "age_seconds", "free")] == [True, 7200, 3]
    assert "These counts are 2 h old" in staff.page("/usage")
    assert "3 of 15 GPUs free 2 h ago" in staff.page("/jobs/new")
    assert staff.get("usage").json()["pools"][0].items() >= {"stale": True, "age_seconds": 7200, "free": 3}.items()
    assert metrics(staff)["sample_age_seconds", "practice-htcondor"] == 7200
    assert not [key for key in metrics(staff) if key[0] in ("pool_gpus", "cluster_gpus")]


def test_an_unchanged_count_writes_nothing_and_is_fresh(counter, staff):
    counter.count()
    with CaptureQueriesContext(connection) as queries:
        counter.count(minutes_later=5)
    assert all(query["sql"].lstrip("(").startswith("SELECT") for query in queries)
    assert now(staff)["age_seconds"] == 0

    for _ in range(12):
        counter.count(minutes_later=5)
    cache.clear()
    assert now(staff)["age_seconds"] <= samples.CONFIRM.total_seconds()
    assert PoolSample.objects.count() == 1


def test_the_page_takes_as_many_queries_for_many_pools(counter, staff, django_assert_num_queries):
    counter.count()
    with CaptureQueriesContext(connection) as queries:
        staff.page("/usage")
    few = len(queries)
    presets.every()["chtc"].add("chtc", "localhost")
    with django_assert_num_queries(few):
        staff.page("/usage")


def test_the_typical_wait_is_the_median_of_enough_recent_first_starts(alice, staff):
    start_after(alice, 9000, days_ago=waits.DAYS + 1)
    for seconds in (-5, 60, 600, 700):
        start_after(alice, seconds)
    assert "typical wait" not in alice.page("/jobs/new")
    assert now(staff)["pools"][0]["wait_seconds"] is None

    start_after(alice, 5000)
    form = alice.page("/jobs/new")
    assert "typical wait 10 min (5 starts)" in form
    assert "the median time from entering the queue" in form
    assert [pool["wait_seconds"] for pool in now(staff)["pools"]] == [600, None, None, None]
    assert metrics(staff)["pool_typical_wait_seconds", "practice-htcondor", "gpulab"] == 600


def test_history_is_weighted_by_time_and_an_outage_is_a_gap(counter, staff):
    counter.count(BUSY)
    counter.count(IDLE, minutes_later=1)
    counter.count(IDLE, minutes_later=9)
    counter.count(IDLE, minutes_later=20)
    counter.count(BUSY, minutes_later=5)

    assert counter.means()[-9:] == [None, 0.6, 0, None, None, None, None, 0, 3]
    assert [row["in_use"] for row in table(staff.browser.get("/usage/occupancy.csv"))] == ["0.6", "0.0", "0.0", "3.0"]


def test_pools_of_one_title_are_charted_apart(counter, staff):
    counter.count()
    counter.cluster.pools.get(name="campus").samples.create(time=counter.now, gpus=1, in_use=0, free=1)
    Pool.objects.update(title="GPUs")
    assert [pool["pool"] for pool in staff.browser.get("/usage/occupancy").json()["pools"]] == ["gpulab", "campus"]


def test_rolling_up_changes_no_chart(counter, monkeypatch):
    monkeypatch.setattr(history, "BATCH", 7)
    chance = random.Random(1)
    counter.cluster.sample_seconds = 3600
    for _ in range(80):
        counter.count(chance.choice([BUSY, IDLE, Tally(BUSY.models, None)]), chance.choice([7, 50, 170, 400]))

    def charts():
        drawn = [history.over(each).pools[counter.pool] for each in history.RANGES.values()]
        return [mean for chart in drawn for line in chart.values() for mean in line]

    before, stored = charts(), PoolSample.objects.count()
    for _ in range(2):
        history.roll_up()
        assert charts() == pytest.approx(before, abs=0.011)
    assert PoolHour.objects.exists()
    assert 1 < PoolSample.objects.count() < stored / 2


def test_samples_of_the_last_release_stay_readable(counter, staff):
    for days, in_use in ((40, 1), (20, 3)):
        counter.pool.samples.create(time=counter.now - timedelta(days=days), gpus=4, in_use=in_use, free=4 - in_use)
    history.roll_up()

    assert now(staff)["age_seconds"] == 20 * 86400
    assert [now(staff)["pools"][0][name] for name in ("gpus", "in_use", "portal", "free")] == [4, 3, None, 1]
    assert "3 in use" in staff.page("/usage")
    counter.count()
    assert [counter.means("year")[day] for day in (-50, -30, -10)] == [None, 1, 3]
    assert counter.means("year", "portal")[-10] is None


def test_chtc_pools_added_earlier_get_their_constraints_and_staffs_edits_stay(db):
    pools = presets.every()["chtc"].add("chtc", "localhost").pools
    expected = dict(pools.values_list("name", "constraint")) | {"backfill": "IsOurs"}
    Pool.objects.update(constraint="")
    pools.filter(name="backfill").update(constraint="IsOurs")

    importlib.import_module("clusters.migrations.0005_occupancy").constrain_chtc_pools(apps, None)

    assert dict(pools.values_list("name", "constraint")) == expected
