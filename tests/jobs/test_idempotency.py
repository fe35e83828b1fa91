import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from jobs import submissions
from jobs.intake.draft import Draft
from jobs.models import IdempotencyKey, Job, Sweep
from tests.people import upload


def send(person, key="k", route="jobs", **fields):
    fields = {"script": upload(), "cluster": "practice-slurm", **fields}
    return person.api.post(f"/api/v1/{route}", fields, headers={"Idempotency-Key": key})


def test_the_same_request_gives_the_same_job_and_another_is_refused(alice, bob):
    first, again = send(alice, gpus=0, name="a"), send(alice, '"k"', name="a", gpus=0)
    assert (first.status_code, again.status_code, again.json()) == (201, 201, first.json())
    assert [answer.get("Idempotent-Replayed") for answer in (first, again)] == [None, "true"]
    for other in ({"gpus": 1}, {"script": upload(content="print(2)")}, {"script": upload("other.py")}):
        refused = send(alice, **{"gpus": 0, "name": "a", **other})
        assert (refused.status_code, list(refused.json()["errors"])) == (422, ["Idempotency-Key"])
    assert Job.objects.get().inputs.get().blob.path.read_bytes() == b"print('hello')\n"
    assert send(bob, gpus=0, name="a").json()["id"] != first.json()["id"]
    assert [send(alice, key).status_code for key in ("", "x" * 256, "é")] == [422] * 3


def test_a_rerun_takes_a_key_and_a_deleted_job_does_not_come_back(alice):
    def rerun(job, body):
        route = f"/api/v1/jobs/{job.pk}/rerun"
        return alice.api.post(route, body, "application/json", headers={"Idempotency-Key": "k"})

    job, other = alice.submit(), alice.submit()
    made = rerun(job, '{"gpus": 0, "name": "a"}').json()["id"]
    assert rerun(job, '{"name":"a","gpus":0}').json()["id"] == made
    assert rerun(other, '{"gpus": 0, "name": "a"}').status_code == 422
    Job.objects.get(pk=made).delete()
    assert (rerun(job, '{"gpus": 0, "name": "a"}').status_code, Job.objects.count()) == (409, 2)


def test_a_sweep_is_made_once(alice):
    def sweep(key="k", grid="--lr 1 2", rows="--a\n--b\n"):
        return send(alice, key, "sweeps", grid=grid, list_file=upload("runs.txt", rows))

    first, again = sweep(), sweep()
    assert (again.status_code, again.json(), again["Idempotent-Replayed"]) == (201, first.json(), "true")
    for refused in (sweep(grid="--lr 1 3"), sweep(rows="--a\n--c\n"), send(alice)):
        assert (refused.status_code, list(refused.json()["errors"])) == (422, ["Idempotency-Key"])
    assert (sweep("other", grid="--lr '").status_code, Sweep.objects.count(), Job.objects.count()) == (422, 1, 4)
    route = f"/api/v1/sweeps/{first.json()['id']}"
    assert (alice.api.post(f"{route}/cancel").status_code, alice.api.delete(route).status_code) == (202, 204)
    assert (sweep().status_code, sweep("other").status_code) == (409, 201)


def test_a_request_that_makes_nothing_leaves_its_key_free(alice, monkeypatch):
    assert send(alice, gpus="many").status_code == 422
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(submissions, "add", lambda *_: 1 / 0)
        send(alice)
    assert not IdempotencyKey.objects.exists()
    assert send(alice).status_code == 201


def test_requests_at_once_make_one_job(transactional_db, alice, monkeypatch):
    all_checked, submit = threading.Barrier(4, timeout=30), Draft.submit

    def submit_together(*arguments):
        all_checked.wait()
        return submit(*arguments)

    def request(_):
        try:
            return send(alice)
        finally:
            connection.close()

    monkeypatch.setattr(Draft, "submit", submit_together)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(request, range(4)))
    assert [(answer.status_code, answer.json()["id"]) for answer in answers] == [(201, Job.objects.get().pk)] * 4
    assert sum("Idempotent-Replayed" in answer for answer in answers) == 3
