import json
from datetime import datetime, timedelta

from django.db.models import F

from clusters.models import LatestCensus
from tests import labs
from tests.jobs.test_occupancy import Counter


def cells(text, first):
    return next(line.split() for line in text.splitlines() if line.startswith(first))


def test_a_user_sees_their_own_hours_and_limits_and_a_lead_the_groups(server, alice, bob, run):
    assert "None were spent" in run("usage").out
    lab = labs.group("vision", bob, leads=[alice], gpus=8)
    labs.group("other", alice)
    labs.limit(alice, gpu_hours=10)
    for person, hours in ((alice, 2), (bob, 3)):
        start = labs.spend(person, hours)
        start.group = lab
        start.save()
    shown = run("usage", "--by", "user").out
    assert shown.startswith("Your GPU-hours") and "bob" not in shown
    assert cells(shown, "alice") == ["alice", "2.00", "2.00", "unknown", "0.00", "0.00", "0"]
    assert "2.00 of 10.00" in shown and cells(shown, "group vision")[2:5] == ["0", "of", "8"]
    assert cells(run("usage", "--group", "vision").out, "Total")[1] == "5.00"
    assert "Only staff" in run("usage", "--group", "other", code=3).err

    report = json.loads(run("usage", "--days", 2, "--json").out)
    since, until = (datetime.fromisoformat(report["history"][edge]) for edge in ("since", "until"))
    assert (report["now"], until - since, report["limits"]["limits"]["gpu_hours"]) == (None, timedelta(days=2), 10)
    assert "None were spent" in run("usage", "--since", "2026-01-01", "--until", "2026-01-31").out
    assert "not a date" in run("usage", "--since", "1/31", code=2).err


def test_staff_also_see_what_is_free_and_how_old_that_is(server, alice, run):
    alice.user.is_staff = True
    alice.user.save()
    Counter().count()
    LatestCensus.objects.update(time=F("time") - timedelta(hours=3))
    shown = run("usage").out
    assert cells(shown, "practice-htcondor") == ["practice-htcondor", "gpulab", "15", "1", "2", "5", "3", "4", "7", "-"]
    assert "practice-htcondor was last counted" in shown and "practice-slurm has not been counted" in shown
    assert "practice-htcondor" not in run("usage", "--cluster", "practice-slurm").out
    run("usage", "--user", "nobody", code=4)
