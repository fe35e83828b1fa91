"""Making a sweep, and managing it as one."""

import html
import re

import pytest

from clusters.models import Account, Cluster
from jobs import admission, endings
from jobs.models import Blob, FolderRemoval, Job, Submission, Sweep
from jobs.states import State
from jobs.sweeps import form
from jobs.transitions import locked
from tests.people import upload

PAGE = {"cluster": "practice-htcondor", "pools": "gpulab"}


def make(person, **fields):
    response = person.send("sweeps", **{"grid": "--lr 1..4", **fields})
    assert response.status_code == 201, response.content
    return response.json()


def post(person, sweep, action, status=202, **fields):
    response = person.api.post(f"/api/v1/sweeps/{sweep['id']}/{action}", fields, "application/json")
    assert response.status_code == status, response.content
    return response.json()


def states(person, sweep):
    admission.admit_due()
    return person.get(f"sweeps/{sweep['id']}").json()["states"]


def fail(job_id):
    with locked(job_id) as job:
        job.submissions.update(closed=True, settled=job.created)
        endings.end(job, State.FAILED, "It ran out of memory.")


def test_a_sweeps_jobs_are_like_one_submitted_alone_and_share_its_files(alice):
    def fields():
        return {"files": [upload("b.txt", "b"), upload("a.txt", "a")], "memory_mb": 3000, "variables": "A=1"}

    alone = alice.submit(arguments="--epochs 2 --lr 2", **fields())
    sweep = make(alice, arguments="--epochs 2", **fields())
    assert (sweep["name"], sweep["count"], sweep["states"], sweep["finished"]) == ("train.py", 4, {"waiting": 4}, False)
    job = Job.objects.get(pk=sweep["jobs"][1])
    one, other = (alice.get(f"jobs/{each.pk}").json() for each in (alone, job))
    differing = {name for name in one if one[name] != other[name]}
    assert differing == {"id", "name", "seed", "created", "folder", "sweep", "state", "reason"}
    assert job.name == "train.py --lr 2"
    assert list(job.inputs.values_list("name", "blob")) == list(alone.inputs.values_list("name", "blob"))
    assert Blob.objects.count() == 3
    assert job.submissions.get().options == alone.submissions.get().options
    assert all(row.token in row.submit_file for row in Submission.objects.all())
    assert len({row.folder for row in Submission.objects.all()}) == 5
    assert alice.get(f"jobs?sweep={sweep['id']}").json()["count"] == 4
    assert f'href="/sweeps/{sweep["id"]}"' in alice.page(f"/jobs/{job.pk}")
    assert f'id="job-{alone.pk}"' not in alice.page(f"/jobs?sweep={sweep['id']}")


def test_a_sweep_is_made_whole_or_not_at_all(alice, monkeypatch):
    def broken(jobs):
        raise RuntimeError

    monkeypatch.setattr(admission, "hold_back", broken)
    with pytest.raises(RuntimeError):
        make(alice)
    assert (Sweep.objects.count(), Job.objects.count(), Submission.objects.count()) == (0, 0, 0)


def test_the_api_refuses_what_is_no_sweep(alice, monkeypatch):
    assert "needs a grid" in alice.refusal(route="sweeps")
    assert "needs a grid" in alice.refusal(route="sweeps", grid="# none")
    assert "Keep one" in alice.refusal(route="sweeps", list="--a", list_file=upload("a.txt", "--b"))
    assert "at least 1" in alice.refusal(route="sweeps", grid="--a 1", at_once=0)
    assert "trial" in alice.refusal(route="sweeps", grid="--a 1", trial="true")
    assert "too large" in alice.refusal(413, route="sweeps", list_file=upload("a.txt", "x" * (3 << 20)))
    assert "no such field" in alice.refusal(grid="--a 1 2")
    monkeypatch.setattr(form, "MOST_INPUT_ROWS", 5)
    assert "may have 2 jobs" in alice.refusal(route="sweeps", grid="--a 1 2 3", files=upload("b.txt"))


def test_a_preview_takes_json_and_makes_nothing(alice):
    body = {"grid": {"lr": [1, 2]}, "list": [["a b"]], "arguments": "-v"}
    answer = alice.api.post("/api/v1/sweeps/preview", body, "application/json").json()
    assert answer["arguments"] == [["-v", "a b", "--lr", "1"], ["-v", "a b", "--lr", "2"]]
    assert alice.send("sweeps/preview", grid=["--a 1 2", "--b 1 2 3"]).json()["count"] == 6
    shown = alice.browser.post("/sweeps/preview", {"grid": "--a <b> 1..6", "program": "python t.py"}).text
    assert "Submit 7 jobs" in shown and "python t.py --a &#x27;&lt;b&gt;&#x27;" in shown and "and 2 more" in shown
    assert not Job.objects.exists()


def test_a_refused_form_keeps_its_lists_file(alice):
    sent = {**PAGE, "script": upload(), "list_file": upload("runs.csv", "a,b\n1,2\n3,4"), "gpus": "many"}
    refused = alice.browser.post("/jobs/new", sent)
    assert refused.status_code == 422
    kept = {name: html.unescape(value) for name, value in re.findall(r'"(kept_\w+)" value="(.+?)"', refused.text)}
    assert alice.browser.post("/jobs/new", {**PAGE, **kept}).url == Sweep.objects.get().get_absolute_url()
    assert [job.arguments for job in Job.objects.all()] == [["--a", "3", "--b", "4"], ["--a", "1", "--b", "2"]]


def test_a_trial_run_tries_the_first_job(alice):
    alice.browser.post("/jobs/new", {**PAGE, "script": upload(), "grid": "--a 1 2", "trial": "true"})
    assert list(Job.objects.values_list("arguments", "is_trial", "sweep")) == [(["--a", "1"], True, None)]


def test_the_cap_can_be_changed_and_holds_after_a_resume(alice):
    sweep = make(alice, at_once=1)
    assert states(alice, sweep) == {"waiting": 3, "submitting": 1}
    assert "whole number" in post(alice, sweep, "cap", 422, at_once="two")["detail"]
    post(alice, sweep, "cap", 422)
    assert post(alice, sweep, "cap", 200, at_once=2)["at_once"] == 2
    assert states(alice, sweep) == {"waiting": 2, "submitting": 2}
    assert post(alice, sweep, "pause")["changed"] == 4
    assert states(alice, sweep) == {"paused": 4}
    post(alice, sweep, "pause", 409)
    assert post(alice, sweep, "resume")["states"] == {"waiting": 4}
    assert states(alice, sweep) == {"waiting": 2, "submitting": 2}
    assert Submission.objects.filter(closed=False, admitted=True).count() == 2


def test_the_failed_resume_with_more_memory_or_none_does(alice):
    alice.api.post("/api/v1/secrets", {"name": "TOKEN", "value": "a long secret"})
    sweep = make(alice, secrets="TOKEN")
    fail(sweep["jobs"][0]), fail(sweep["jobs"][2])
    assert "ask for the failed" in post(alice, sweep, "resume", 409)["detail"]
    assert "memory_mb" in post(alice, sweep, "resume", 422, failed=True, memory_mb="4 GB")["errors"]
    alice.user.secrets.update(name="OTHER")
    assert "no secret TOKEN" in post(alice, sweep, "resume", 409, failed=True)["detail"]
    alice.user.secrets.update(name="TOKEN")
    assert post(alice, sweep, "resume", failed=True, memory_mb=4096)["changed"] == 2
    jobs = Job.objects.order_by("pk")
    assert [job.submissions.latest().request.memory_mb for job in jobs] == [4096, 2048, 4096, 2048]
    assert [(job.memory_mb, job.arguments[1]) for job in jobs] == [(4096, "1"), (2048, "2"), (4096, "3"), (2048, "4")]


def test_a_cancelled_sweep_can_be_deleted_with_its_jobs(alice):
    other, sweep = alice.submit(), make(alice, at_once=2)
    assert "No sweeps yet" not in alice.page("/sweeps")
    fail(sweep["jobs"][0])
    assert "Cancel it first" in alice.api.delete(f"/api/v1/sweeps/{sweep['id']}").json()["detail"]
    answer = post(alice, sweep, "cancel")
    assert (answer["states"], answer["finished"]) == ({"failed": 1, "cancelled": 3}, True)
    post(alice, sweep, "cancel", 409)
    assert alice.browser.post(f"/sweeps/{sweep['id']}/delete").url == "/sweeps"
    assert list(Job.objects.all()) == [other]
    assert "No sweeps yet" in alice.page("/sweeps")


def test_jobs_that_were_never_sent_change_in_bulk_as_they_would_alone(alice, django_assert_max_num_queries):
    def shape(job_id):
        job = alice.get(f"jobs/{job_id}").json()
        open_ones = Submission.objects.filter(job=job_id, closed=False, settled=None)
        return [job[name] for name in ("state", "cancel_requested", "pause_requested")], open_ones.count()

    with django_assert_max_num_queries(70):
        sweep = make(alice, grid="--lr 1..60")
    alone = make(alice, grid="--lr 1")["jobs"][0]
    for action in ("pause", "resume", "cancel"):
        with django_assert_max_num_queries(50):
            assert post(alice, sweep, action)["changed"] == 60
        if action == "resume":
            assert shape(sweep["jobs"][-1]) == (["waiting", False, False], 1)
        else:
            assert alice.api.post(f"/api/v1/jobs/{alone}/{action}").status_code == 202
            assert shape(sweep["jobs"][-1]) == shape(alone)
    events = Job.objects.get(pk=sweep["jobs"][-1]).events
    assert [event.state for event in events.all()] == ["", "waiting", "paused", "waiting", "cancelled"]
    assert alice.api.delete(f"/api/v1/sweeps/{sweep['id']}").status_code == 204
    assert (Job.objects.get().pk, FolderRemoval.objects.count()) == (alone, 0)


def test_a_resumed_sweep_leaves_an_account_that_was_removed(alice):
    shared = Account.objects.get(cluster__name="practice-slurm")
    Cluster.objects.update(practice=False, transport="ssh")
    own = Account.objects.create(cluster=shared.cluster, owner=alice.user, username="al", method="key", work_root="/a")
    sweep = make(alice, cluster="practice-slurm", at_once=2)
    admission.admit_due()
    post(alice, sweep, "pause")
    Account.objects.filter(pk=own.pk).update(state="removed")
    post(alice, sweep, "resume")
    assert [job.submissions.latest().account for job in Job.objects.all()] == [shared] * 4
