"""Who sees a sweep, who stops it, and who hears of that."""

import html
import re

import pytest
from django.test import Client

from clusters.models import AuditEntry
from jobs.models import Job, Sweep
from jobs.models.notifications import Delivery, Destination, Topic
from jobs.notifications import news
from jobs.sweeps import stopping
from tests.jobs.test_comparing import give_model, report
from tests.jobs.test_sweeps import make, post, states
from tests.labs import act, group

OWNERS = ("resume", "cap", "share", "delete")
WHY = "Its GPUs idle."


@pytest.fixture
def told(alice):
    """The messages for Alice so far, oldest first."""
    Destination.objects.create(owner=alice.user, kind=Destination.Kind.JSON, topics=Topic.values)

    def told():
        news.conclude_sweeps()
        return [str(message) for message in Delivery.objects.order_by("pk").values_list("message", flat=True)]

    return told


def page(person, sweep):
    return html.unescape(person.page(f"/sweeps/{sweep['id']}"))


def buttons(person, sweep):
    return set(re.findall(r'action="/sweeps/\d+/(\w+)"', page(person, sweep)))


def statuses(person, sweep, *actions):
    """Of the page's routes and the API's."""
    path = f"/sweeps/{sweep['id']}"
    calls = [("DELETE", path) if action == "delete" else ("POST", f"{path}/{action}") for action in actions]
    return {
        *(person.browser.post(f"{path}/{action}").status_code for action in actions),
        *(person.api.generic(method, f"/api/v1{route}").status_code for method, route in calls),
    }


def test_a_stranger_finds_no_sweep(alice, bob):
    sweep = make(alice)
    path = f"sweeps/{sweep['id']}"
    assert statuses(bob, sweep, "cancel", "pause", *OWNERS) == {404}
    assert Client().post(f"/api/v1/{path}/cancel").status_code == 401
    assert bob.get(path).status_code == 404
    assert {bob.browser.get(each).status_code for each in (f"/{path}", f"/jobs?sweep={sweep['id']}")} == {404}
    assert (bob.get("sweeps").json()["items"], bob.browser.get("/sweeps?all").status_code) == ([], 403)


def test_a_member_compares_a_shared_sweep_and_changes_nothing(alice, bob, staff):
    group("lab", alice, bob)
    alice.api.post("/api/v1/secrets", {"name": "WANDB_KEY", "value": "a long secret"})
    sweep = make(alice, group="lab", secrets="WANDB_KEY")
    report(sweep["jobs"][1], loss=[0.5])
    give_model(sweep["jobs"][1])
    post(staff, sweep, "pause", reason="Its WANDB_KEY has leaked.")
    assert "Its WANDB_KEY has leaked." in page(alice, sweep)
    assert "Its (hidden) has leaked." in page(bob, sweep)
    query, job = f"sweep={sweep['id']}", f"jobs/{sweep['jobs'][0]}"
    for path in (f"sweeps/{sweep['id']}", "sweeps", f"compare?{query}", f"compare/csv?{query}", f"jobs?{query}", job):
        assert "WANDB_KEY" not in bob.page(f"/{path}") + bob.get(path).text, path
    assert bob.browser.get(f"/compare/model?{query}").getvalue() == f"model {sweep['jobs'][1]}".encode()
    assert (buttons(bob, sweep), statuses(bob, sweep, "cancel", "pause", *OWNERS)) == (set(), {403})
    assert "0 of 4 ended" in (overview := bob.page("/groups/lab")) and "--lr" not in overview
    assert buttons(alice, sweep) == {"resume", "cancel", "cap", "share"}


def test_a_whole_sweep_is_shared_afterwards(alice, bob, django_assert_max_num_queries):
    group("lab", alice, bob), group("club", alice), group("other", bob)
    sweep = make(alice, grid="--lr 1..60")
    path, jobs = f"sweeps/{sweep['id']}", Job.objects.order_by("pk")
    act(alice, jobs[0], "share", 200, group="lab"), act(alice, jobs[1], "share", 200, group="club")
    assert bob.get(path).json()["jobs"] == sweep["jobs"][:1]
    assert "club" not in page(bob, sweep) and "1 shared with" in page(alice, sweep)
    assert "in no group" in post(alice, sweep, "share", 422, group="other")["errors"]["group"][0]
    post(alice, sweep, "share", 422)
    with django_assert_max_num_queries(20):
        answer = post(alice, sweep, "share", 200, group="lab")
    assert (answer["changed"], answer["group"], bob.get(path).json()["count"]) == (59, "lab", 60)
    assert jobs.last().events.last().text == "Shared with the group lab."
    alice.browser.post(f"/{path}/share", {"group": ""})
    assert (bob.get(path).status_code, alice.get(path).json()["group"]) == (404, None)


def test_staff_only_stop_a_sweep_and_only_with_a_reason(alice, staff):
    sweep = make(alice, grid="--private 1 2")
    link = f'href="/sweeps/{sweep["id"]}"'
    assert link in staff.page("/sweeps?all") and link not in staff.page("/sweeps")
    assert "--private" not in page(staff, sweep)
    assert (buttons(staff, sweep), statuses(staff, sweep, *OWNERS)) == ({"pause", "cancel"}, {403})
    for action in ("pause", "cancel"):
        assert "Say why" in post(staff, sweep, action, 422, reason=" ")["errors"]["reason"][0]
        assert "Say why" in staff.browser.post(f"/sweeps/{sweep['id']}/{action}", follow=True).text
    assert (states(alice, sweep), AuditEntry.objects.count()) == ({"submitting": 2}, 0)
    staff.browser.post(f"/sweeps/{sweep['id']}/cancel", {"reason": WHY})
    assert (states(alice, sweep), buttons(staff, sweep)) == ({"cancelled": 2}, set())
    assert link not in staff.page("/sweeps?all")


def test_a_stop_by_staff_is_shown_audited_and_told_once(alice, staff, told):
    sweep = make(alice, at_once=1)
    assert states(alice, sweep) == {"waiting": 3, "submitting": 1}
    assert post(staff, sweep, "pause", reason=WHY)["changed"] == 4
    note = f"Paused by staff, of the portal's staff: {WHY}"
    assert {(job.state, job.reason, job.staff_note) for job in Job.objects.all()} == {("paused", note, note)}
    assert all(note in job.events.last().text for job in Job.objects.all())
    assert alice.get(f"sweeps/{sweep['id']}").json()["hindrances"] == [{"kind": "staff", "jobs": 4, "text": note}]
    entry = ("staff", "pause", "alice", f"sweep {sweep['id']} (4 jobs): train.py", WHY)
    assert list(AuditEntry.objects.values_list("actor", "action", "owner", "subject", "reason")) == [entry]
    assert [WHY in message for message in told()] == [True]

    post(alice, sweep, "resume")
    assert [job.intervention for job in Job.objects.all()] == [{}] * 4
    post(staff, sweep, "cancel", reason=WHY)
    assert all(job.reason.startswith("Cancelled by staff") for job in Job.objects.all())
    assert ["4 cancelled" in message for message in told()] == [False, False, True]


def test_a_stop_that_is_cut_short_is_audited(alice, staff, monkeypatch):
    sweep = make(alice, at_once=1)
    states(alice, sweep)
    monkeypatch.setattr(stopping, "for_each", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stopping.pause(Sweep.objects.get(), staff.user, WHY)
    assert (states(alice, sweep), AuditEntry.objects.count()) == ({"submitting": 1, "paused": 3}, 1)


def test_a_sweep_that_ends_in_bulk_is_told_once(alice, told):
    post(alice, make(alice), "cancel")
    assert ["has finished" in message for message in told()] == [True]
    assert (len(told()), AuditEntry.objects.count()) == (1, 0)
