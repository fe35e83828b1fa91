"""A sweep under its owner's and its groups' limits."""

import threading

import pytest
from django.db import connection

from gpuportal.practice.processes import wait_until
from jobs import admission
from jobs.models import Job, Submission, Sweep
from jobs.transitions import locked
from tests import labs
from tests.jobs.test_admission import MB, at_once, twin
from tests.jobs.test_sweeps import make, post, states
from tests.labs import act, group, limit, spend
from tests.people import upload


def hindrances(person, sweep):
    admission.admit_due()
    return [(each["jobs"], each["text"]) for each in person.get(f"sweeps/{sweep['id']}").json()["hindrances"]]


def test_a_sweep_says_which_limit_it_waits_for(alice):
    limit(alice, gpus=2)
    assert "could never run" in alice.refusal(route="sweeps", grid="--a 1 2", gpus=3)
    sweep = make(alice, at_once=2)
    assert hindrances(alice, sweep) == []
    post(alice, sweep, "cap", 200, at_once=3)
    ((count, text),) = hindrances(alice, sweep)
    assert (count, "may use 2 GPUs" in text, text in alice.page(f"/sweeps/{sweep['id']}")) == (2, True, True)
    spend(alice, 1), limit(alice, gpus=9, gpu_hours=1)
    assert "waits for GPU-hours" in hindrances(alice, sweep)[0][1]
    limit(alice, gpu_hours=None, storage_gb=1e-9)
    assert "waits for storage" in hindrances(alice, sweep)[0][1]
    limit(alice, storage_gb=None)
    assert (hindrances(alice, sweep), states(alice, sweep)) == ([], {"waiting": 1, "submitting": 3})


def test_a_sweeps_files_need_room_once(alice):
    limit(alice, storage_gb=3 * MB)
    sweep = make(alice, files=upload("data", b"a" * (2 << 20)))
    assert states(alice, sweep) == {"submitting": 4}
    assert "may keep 3 MB" in alice.refusal(413, route="sweeps", grid="--a 1 2", files=upload("data", b"b" * (2 << 20)))
    assert Sweep.objects.count() == 1


def test_a_resumed_sweep_joins_the_end_of_the_line_in_its_own_order(alice, bob):
    group("lab", alice, bob, gpus=1)
    sweep = make(alice)
    states(alice, sweep)
    post(alice, sweep, "pause")
    first, second = bob.submit(), bob.submit()
    post(alice, sweep, "resume")
    line = Submission.objects.filter(closed=False, admitted=False).values_list("job", flat=True)
    assert list(line) == [second.pk, *sweep["jobs"]]
    act(bob, first, "cancel")
    assert (states(alice, sweep), labs.states(second)) == ({"waiting": 4}, ["submitting"])


def test_a_sweep_takes_turns_with_the_rest_of_its_group(alice, bob):
    def end(person, job_id):
        act(person, Job(pk=job_id), "cancel")
        admission.admit_due()
        return sorted(Job.objects.filter(state="submitting").values_list("pk", flat=True))

    group("lab", alice, bob, gpus=2)
    sweep = make(alice, grid="--lr 1..5")
    ids = sweep["jobs"]
    states(alice, sweep)
    large = bob.submit(gpus=2).pk
    assert [end(alice, job_id) for job_id in ids[:3]] == [ids[1:3], ids[2:3], [large]]
    later = bob.submit().pk
    assert end(bob, large) == ids[3:]
    assert end(alice, ids[3]) == [ids[4], later]


@pytest.mark.django_db(transaction=True)
def test_limits_and_caps_hold_when_all_happens_at_once(alice, bob):
    group("lab", alice, bob, gpus=5)
    paused, doomed = make(alice, at_once=2), make(bob, at_once=1)
    states(alice, paused)
    post(alice, paused, "pause")
    at_once(
        lambda: post(twin(alice), paused, "resume"),
        lambda: post(twin(alice), paused, "share", 200, group="lab"),
        lambda: post(twin(bob), doomed, "cancel"),
        lambda: make(twin(bob), at_once=2),
        lambda: make(twin(alice), at_once=2),
        twin(bob).submit,
        *[lambda: [admission.admit_due() for _ in range(5)]] * 2,
    )
    assert states(bob, doomed) == {"cancelled": 4}
    sent = list(Submission.objects.filter(closed=False, admitted=True).values_list("job__sweep", flat=True))
    assert (len(sent), max(map(sent.count, sent))) == (5, 2)
    assert (Job.objects.filter(state="waiting").count(), Job.objects.filter(group__name="lab").count()) == (8, 4)


@pytest.mark.django_db(transaction=True)
def test_a_job_that_is_locked_during_a_bulk_change_is_not_left_out(alice):
    sweep, is_locked = make(alice), threading.Event()

    def hold():
        with locked(sweep["jobs"][1]):
            is_locked.set()
            if connection.vendor == "postgresql":  # on SQLite this lock excludes every change
                wait_until(Job.objects.filter(state="cancelled").exists, 30, "the others' cancellation")

    _, answer = at_once(hold, lambda: is_locked.wait(30) and post(twin(alice), sweep, "cancel"))
    assert (answer["changed"], answer["states"]) == (4, {"cancelled": 4})
