import itertools
import threading

import pytest
from django.db import connection

from jobs.models import FolderRemoval, Job
from jobs.states import FINISHED, MOVES, IllegalMove, State
from jobs.transitions import locked, move


def post(person, job, action, **options):
    return person.api.post(f"/api/v1/jobs/{job.pk}/{action}", **options)


def running(person):
    job = person.submit()
    job.submissions.update(attempted=True, scheduler_id="7")
    Job.objects.filter(pk=job.pk).update(state=State.RUNNING)
    return job


def test_a_move_happens_with_its_event_or_not_at_all(alice):
    job = alice.submit()
    for old, new in itertools.product(State, State):
        Job.objects.update(state=old)
        job.events.all().delete()
        with locked(job.pk) as current:
            if new in MOVES[old]:
                move(current, new, "moved")
            else:
                with pytest.raises(IllegalMove):
                    move(current, new, "moved")
        found = (Job.objects.get().state, list(job.events.values_list("state", flat=True)))
        assert found == ((new, [new]) if new in MOVES[old] else (old, []))


def test_nothing_leaves_a_success_or_a_cancellation_and_only_syncing_leads_to_rest():
    assert {state for state in State if not MOVES[state]} == {State.SUCCEEDED, State.CANCELLED}
    assert [state for state in State if MOVES[state] & {*FINISHED, State.PAUSED}] == [State.SYNCING]


def test_a_stale_copy_cannot_move_a_job(alice):
    stale = alice.submit()
    post(alice, stale, "cancel")
    with pytest.raises(IllegalMove):
        move(stale, State.QUEUED, "late")


@pytest.mark.django_db(transaction=True)
def test_concurrent_changes_all_count(alice):
    job = alice.submit()

    def change():
        for _ in range(25):
            with locked(job.pk) as current:
                current.start_count += 1
        connection.close()

    threads = [threading.Thread(target=change) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Job.objects.get().start_count == 200


def test_a_job_that_was_never_sent_is_cancelled_at_once(alice):
    job = alice.submit()
    assert post(alice, job, "cancel").json()["state"] == "cancelled"
    assert post(alice, job, "cancel").status_code == 409


def test_a_job_on_the_cluster_is_cancelled_only_on_the_schedulers_word(alice):
    job = running(alice)
    for _ in range(2):
        response = post(alice, job, "cancel")
        assert (response.status_code, response.json()["state"], response.json()["cancel_requested"]) == (
            202,
            "running",
            True,
        )
    assert job.submissions.get().unwanted
    assert "being cancelled" in post(alice, job, "interrupt").json()["detail"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({}, "warned"),
        ({"data": "", "content_type": "application/json"}, "warned"),
        ({"data": {"hard": False}, "content_type": "application/json"}, "warned"),
        ({"data": {"hard": True}, "content_type": "application/json"}, "hard"),
        ({"data": '{"hard": true}', "content_type": "application/x-www-form-urlencoded"}, "hard"),
        ({"data": {"hard": "True"}}, "hard"),
    ],
)
def test_an_eviction_is_recorded_once(alice, body, kind):
    job = running(alice)
    assert post(alice, job, "interrupt", **body).status_code == 202
    assert job.submissions.get().interruption == kind
    assert post(alice, job, "interrupt", **body).status_code == 409


@pytest.mark.parametrize("body", ["{", "[1]", '{"hard": "very"}', '{"soft": true}', '{"hard": "\\ud800"}'])
def test_a_bad_eviction_request_does_nothing(alice, body):
    job = running(alice)
    assert post(alice, job, "interrupt", data=body, content_type="application/json").status_code == 422
    assert job.submissions.get().interruption == ""


def test_only_a_finished_job_can_be_deleted(alice):
    job = alice.submit()
    folder = job.submissions.get().folder
    assert alice.api.delete(f"/api/v1/jobs/{job.pk}").status_code == 409
    post(alice, job, "cancel")
    assert alice.api.delete(f"/api/v1/jobs/{job.pk}").status_code == 204
    assert alice.get(f"jobs/{job.pk}").status_code == 404
    assert FolderRemoval.objects.get().folder == folder
