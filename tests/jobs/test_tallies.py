"""Hours that were summed ahead equal those summed from the starts, whatever has happened to these since."""

import random
from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone
from pytest import approx

from clusters.models import Cluster
from jobs.hours import sums, tallying
from jobs.hours.spans import Span
from jobs.models import Group, Start
from jobs.models.tallies import Tally
from portal.models import User
from tests.jobs.test_migrations import migrate

HOUR = timedelta(hours=1)


@pytest.fixture
def midnight(monkeypatch):
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)  # or a running start would grow between two sums
    return now.replace(hour=0, minute=0, second=0, microsecond=0)


def moment(chance, midnight, days):
    """Half are at a midnight exactly."""
    return midnight - timedelta(days=chance.randint(1, days), seconds=chance.choice([0, chance.randrange(86400)]))


def make_starts(chance, midnight):
    users = [User.objects.create(username=f"user{n}") for n in range(3)]
    groups = [None, *(Group.objects.create(name=f"lab{n}") for n in range(2))]
    cluster, starts = Cluster.objects.create(name="site", scheduler="slurm"), []
    for _ in range(150):
        began, length = moment(chance, midnight, 40), HOUR * chance.choice([-1, 0, 1, 7, 24, 48, 200, 500])
        seconds = {name: chance.randrange(50_000) for name in ("measured", "measured_at_save")}
        seconds |= {name.replace("measured", "idle"): value / 3 for name, value in seconds.items()}
        whose = {"owner": chance.choice(users), "group": chance.choice(groups), "pool": chance.choice("ab")}
        times = {"began": began, "last_seen": began, "ended": began + length if chance.random() < 0.9 else None}
        times["last_save"] = chance.choice([None, began + length * chance.choice([-1, 0.5, 1, 2])])
        rest = {"gpus": chance.randrange(4), "evicted": bool(times["ended"]) and chance.random() < 0.5}
        starts.append(Start(number=1, cluster=cluster, **seconds, **whose, **times, **rest))
    return Start.objects.bulk_create(starts)


def figures(starts, span, keys):
    steps = sums.by_step(starts, span, [Q(**{keys[0]: None}), Q(pool="a") if "pool" in keys else Q(group=None)])
    named = {("step", line, step): hours for line, each in enumerate(steps) for step, hours in enumerate(each)}
    named |= sums.totals(starts, span, *keys)
    return {(*key, name): value for key, hours in named.items() for name, value in vars(hours).items()}


def check(chance, midnight):
    asked = []
    for days in (2, 9, 33, 200, 2000):
        until = chance.choice([moment(chance, midnight, 20), midnight])
        span = Span(until - timedelta(days=days, hours=chance.choice([0, 5])), until)
        starts = chance.choice([Q(), Q(), Q(owner__username="user1"), Q(pool="a")])
        asked.append((starts, span, chance.choice([("cluster", "pool"), ("owner",), ("group",)])))
    fast = [figures(*each) for each in asked]
    with transaction.atomic():
        Start._base_manager.update(tallied=False)
        Tally.objects.all().delete()
        for found, each in zip(fast, asked, strict=True):
            assert found == approx(figures(*each), abs=1e-6), each
        transaction.set_rollback(True)


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))])
def test_tallies_change_no_sum_whatever_becomes_of_the_starts(db, midnight, monkeypatch, seed):
    monkeypatch.setattr(tallying, "BATCH", 70)
    chance = random.Random(seed)
    starts = make_starts(chance, midnight)
    tallying.catch_up()
    assert Start.objects.filter(tallied=True).count() > 75
    check(chance, midnight)

    for start in starts[:15]:  # as they were read before they were tallied
        start.began -= 5 * HOUR
        start.save(**chance.choice([{}, {"update_fields": ["began"]}]))
    for start in starts[15:20]:
        start.delete()
    Start.objects.filter(gpus=1, pool="a").update(ended=F("ended") + 30 * HOUR)
    Start.objects.filter(gpus=2, owner__username="user0").update(group=None)
    Start.objects.filter(gpus=3, evicted=True, pool="b").delete()
    Group.objects.first().delete()
    User.objects.get(username="user2").delete()
    check(chance, midnight)

    tallying.catch_up()
    Cluster.objects.get(name="site").delete()
    check(chance, midnight)
    Start.objects.all().delete()
    assert sums.totals(Q(), Span.last(400), "owner") == {}


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_tallies_the_hours_that_were_stored(midnight):
    old = migrate("0010_lab").get_model("jobs", "Start")
    try:
        began = midnight - 100 * HOUR
        old.objects.create(number=1, gpus=2, began=began, last_seen=began, ended=began + 30 * HOUR)
    finally:
        migrate()
    assert Start.objects.get().tallied
    assert sums.totals(Q(), Span.last(), "owner")[None, ""].total == approx(60)
