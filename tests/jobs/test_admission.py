import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from jobs import admission, logs
from jobs.models import Job, Quota, Start, Submission, Sweep
from jobs.quotas import limits, use
from jobs.transitions import locked
from tests.datasets import making
from tests.labs import act, group, limit, spend, states
from tests.people import Person, upload

GO, WAIT = "submitting", "waiting"
MB = 1 / 1024


def free(person, *jobs):
    for job in jobs:
        act(person, job, "cancel")
    admission.admit_due()


def at_once(*calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        try:
            barrier.wait(30)
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def twin(person):
    """The same user on another connection."""
    other = Person.__new__(Person)
    other.api = Client(**person.api.defaults, headers=person.api.headers)
    return other


def test_a_job_over_a_limit_waits_with_the_reason_until_a_place_is_free(alice, bob):
    limit(alice, gpus=2)
    first, second, without_gpu, others = alice.submit(gpus=2), alice.submit(), alice.submit(gpus=0), bob.submit()
    assert states(first, second, without_gpu, others) == [GO, WAIT, GO, GO]
    assert "its owner may use 2 GPUs at once" in second.reason
    assert second.reason in alice.page(second.get_absolute_url())
    assert [row["id"] for row in alice.get("jobs?state=waiting").json()["items"]] == [second.pk]
    assert 'class="state waiting"' in alice.page("/jobs?state=waiting")
    free(alice, first)
    timeline = alice.get(f"jobs/{second.pk}/events").json()
    assert [event["state"] for event in timeline] == [None, WAIT, GO]
    assert second.submissions.get().admitted


def test_small_jobs_do_not_pass_a_large_one(alice, bob):
    group("lab", alice, bob, gpus=4)
    running = [bob.submit() for _ in range(3)]
    large, small = alice.submit(gpus=3), bob.submit()
    free(bob, running[0])
    assert states(large, small) == [WAIT, WAIT]
    free(bob, running[1])
    assert states(large, small) == [GO, WAIT]


def test_a_job_that_waits_for_its_owners_own_limit_holds_up_nobody_else(alice, bob):
    group("lab", alice, bob, gpus=4)
    limit(alice, gpus=1)
    assert states(alice.submit(), alice.submit(), bob.submit(gpus=3)) == [GO, WAIT, GO]


def test_a_job_in_two_groups_keeps_its_turn_in_both(alice, bob, staff):
    group("one", alice, bob, gpus=2)
    group("two", alice, staff, gpus=2)
    first, both, later = bob.submit(), alice.submit(gpus=2), staff.submit()
    assert states(both, later) == [WAIT, WAIT]
    free(bob, first)
    assert states(both, later) == [GO, WAIT]


def test_sharing_has_no_bearing_on_a_groups_limit_and_guests_do_not_count(alice, bob, staff):
    group("lab", alice, bob, guests=[staff], gpus=1)
    group("club", alice, bob)
    first = alice.submit(group="lab")
    act(alice, first, "share", 200, group="")
    unshared, elsewhere, guests = bob.submit(), bob.submit(group="club"), staff.submit(group="lab")
    assert states(unshared, elsewhere, guests) == [WAIT, WAIT, GO]
    assert "the group lab may use 1 GPU at once" in unshared.reason


def test_a_job_that_could_never_run_is_refused(alice):
    group("lab", alice, gpus=3)
    assert "4 GPUs, and your group lab may use 3 GPUs at once" in alice.refusal(gpus=4)
    spread = {"cluster": "practice-slurm", "gpus": 2, "nodes": 2}
    assert "4 GPUs on 2 nodes" in alice.refusal(**spread)
    # A trial runs on one node.
    assert states(alice.submit(**spread, trial="true"), alice.submit(), alice.submit(trial="true")) == [GO, GO, WAIT]
    limit(alice, gpus=0)
    assert "you may use no GPUs" in alice.refusal()


def test_every_node_counts(alice):
    limit(alice, gpus=2)
    assert states(alice.submit(cluster="practice-slurm", nodes=2), alice.submit()) == [GO, WAIT]


def test_a_job_under_a_lowered_limit_says_so_and_holds_up_nobody(alice):
    limit(alice, gpus=2)
    first, large, small = alice.submit(), alice.submit(gpus=2), alice.submit()
    limit(alice, gpus=1)
    free(alice, first)
    assert states(large, small) == [WAIT, GO]
    assert "resume it with fewer" in alice.get(f"jobs/{large.pk}").json()["reason"]
    assert Job.objects.get(pk=large.pk).revision > large.revision


def test_a_waiting_job_is_paused_resumed_at_the_back_cancelled_and_deleted(alice):
    limit(alice, gpus=2)
    first, job, later = alice.submit(gpus=2), alice.submit(), alice.submit()
    assert alice.api.delete(f"/api/v1/jobs/{job.pk}").status_code == 409
    assert act(alice, job, "pause")["state"] == "paused"
    assert "could never run" in act(alice, job, "resume", 422, gpus=3)["detail"]
    assert act(alice, job, "resume", gpus=2)["state"] == WAIT
    free(alice, first)
    assert states(job, later) == [WAIT, GO]
    assert act(alice, job, "cancel")["state"] == "cancelled"
    assert alice.api.delete(f"/api/v1/jobs/{job.pk}").status_code == 204


def test_a_users_quota_falls_back_on_the_default_limit_by_limit(alice, bob, staff):
    Quota.objects.create(default_for="users", gpus=1, gpu_hours=10, period="week")
    Quota.objects.create(default_for="groups", storage_gb=2)
    group("lab", alice)
    limit(bob, gpus=5)
    limit(staff, ignores_default=True)
    answers = [person.get("limits").json() for person in (alice, bob, staff)]
    assert [[*each["limits"].values()] for each in answers] == [[1, 10, None], [5, 10, None], [None, None, None]]
    assert answers[1]["period"]["name"] == "week"
    assert [(each["name"], each["limits"]["storage_bytes"]) for each in answers[0]["groups"]] == [("lab", 2 << 30)]


def test_used_up_hours_wait_for_the_next_period(alice, bob, monkeypatch):
    group("lab", alice, bob, gpu_hours=10, period="day")
    spend(alice, 6)
    first = bob.submit()
    spend(bob, 4)
    job, without_gpu = bob.submit(), bob.submit(gpus=0)
    tomorrow = timezone.now() + timedelta(days=1)
    assert states(first, job, without_gpu) == [GO, WAIT, GO]
    assert "10 GPU-hours a day" in job.reason
    assert f"00:00 UTC on {tomorrow.day} {tomorrow:%B %Y}" in job.reason
    monkeypatch.setattr(timezone, "now", lambda: tomorrow)
    admission.admit_due()
    assert states(job) == [GO]


def test_only_the_hours_within_the_period_count(alice):
    since = datetime(2026, 3, 1, tzinfo=UTC)
    for gpus, began, ended in [(2, -5, 1), (1, 2, None), (8, -9, -1), (8, 3, 2), (1, 3, 99), (0, 0, 4)]:
        began, ended = (hours if hours is None else since + timedelta(hours=hours) for hours in (began, ended))
        Start.objects.create(owner=alice.user, number=1, gpus=gpus, began=began, last_seen=began, ended=ended)
    assert use.gpu_hours([alice.user.pk], since, since + timedelta(hours=4)) == {alice.user.pk: 2 + 2 + 1}


@pytest.mark.parametrize(
    ("period", "moment", "expected"),
    [
        ("day", "2024-02-29T01:00+02:00", ["2024-02-28", "2024-02-29"]),
        ("week", "2026-01-04T23:59Z", ["2025-12-29", "2026-01-05"]),
        ("month", "2026-02-28T12:00Z", ["2026-02-01", "2026-03-01"]),
        ("month", "2026-12-31T12:00Z", ["2026-12-01", "2027-01-01"]),
        ("year", "2024-12-31T12:00Z", ["2024-01-01", "2025-01-01"]),
    ],
)
def test_periods_follow_the_calendar_in_utc(period, moment, expected):
    found = limits.bounds(period, datetime.fromisoformat(moment))
    assert [each.isoformat() for each in found] == [f"{day}T00:00:00+00:00" for day in expected]


def test_storage_counts_each_file_once_and_a_job_waits_until_there_is_room(alice):
    limit(alice, storage_gb=3 * MB)
    old, _ = (alice.submit(files=upload("data.bin", b"x" * (2 << 20))) for _ in range(2))
    before = alice.get("limits").json()["used"]["storage_bytes"]
    assert before == (2 << 20) + upload().size
    for name, stage in (("here", "ready"), ("there", "remote"), ("gone", "pruned")):
        old.artifacts.create(submission=old.submissions.get(), name=name, size=1 << 20, stage=stage)
    with locked(old.pk) as current:
        logs.append(current, b"a line\n")
    assert alice.get("limits").json()["used"]["storage_bytes"] == before + (1 << 20) + 7
    job = alice.submit()
    assert (job.state, "may keep 3 MB" in job.reason) == (WAIT, True)
    free(alice, old)
    assert (states(job), old.artifacts.count()) == ([WAIT], 3)
    alice.api.delete(f"/api/v1/jobs/{old.pk}")
    admission.admit_due()
    assert states(job) == [GO]


def test_a_jobs_files_that_do_not_fit_are_refused_and_the_form_keeps_them(alice):
    limit(alice, storage_gb=1.5 * MB)
    large = b"x" * (2 << 20)
    assert "need 2 MB, but you may keep 1.5 MB" in alice.refusal(413, files=upload("data.bin", large))
    fields = {"script": upload(), "files": upload("data.bin", large), "cluster": "practice-slurm", "pools": "normal"}
    response = alice.browser.post("/jobs/new", fields)
    assert response.status_code == 413
    assert "may keep 1.5 MB" in response.text and 'name="kept_files"' in response.text


def test_a_dataset_needs_room_both_packed_and_unpacked(alice, bob, home):
    home.mkdir(exist_ok=True)
    group("lab", alice, bob, storage_gb=MB)
    making.add(bob, filename="first.bin", size=1 << 19)
    making.add(bob, 200, filename="first.bin", size=1 << 19)  # going on with it takes no more
    assert (
        "your group lab may keep 1 MB, with 512 kB free" in making.add(alice, 413, filename="a", size=1 << 20)["detail"]
    )
    making.add(alice, address="https://example.org/large.bin")
    refused = making.uploaded(alice, "zeros.zip", making.zipped({"zeros": bytes(1 << 20)}))
    assert (refused["state"], refused["problem"].startswith("Unpacked, it needs")) == ("refused", True)
    assert making.uploaded(alice, "few.zip", making.zipped({"zeros": bytes(1000)}))["state"] == "ready"
    assert alice.get("limits").json()["used"]["storage_bytes"] == 1000


def swept(person, count, at_once):
    sweep = Sweep.objects.create(owner=person.user, name="sweep", at_once=at_once)
    jobs = [person.submit() for _ in range(count)]
    with transaction.atomic():
        for job in jobs:
            job.sweep = sweep
            job.save()
        admission.hold_back(jobs)
    admission.admit_due()
    return jobs


def test_a_sweeps_cap_holds_on_resume_and_holds_up_no_other_job(alice):
    limit(alice, gpus=3)
    jobs = swept(alice, 4, at_once=2)
    assert states(*jobs, alice.submit()) == [GO, GO, WAIT, WAIT, GO]
    act(alice, jobs[0], "pause")
    assert act(alice, jobs[0], "resume")["reason"] == admission.BEHIND_IN_SWEEP
    admission.admit_due()
    assert states(*jobs) == [WAIT, GO, GO, WAIT]


def test_an_idle_scan_of_a_thousand_jobs_takes_a_few_reads(alice, django_assert_max_num_queries):
    with django_assert_max_num_queries(1):
        admission.admit_due()
    limit(alice, gpus=1, gpu_hours=5, storage_gb=1)
    _, job = alice.submit(), alice.submit()
    fields = {name: value for name, value in Job.objects.values().get(pk=job.pk).items() if name != "id"}
    copies = Job.objects.bulk_create(Job(**fields) for _ in range(999))
    like = {"account": job.account, "options": job.submissions.get().options, "admitted": False}
    Submission.objects.bulk_create(Submission(job=copy, token=copy.pk, **like) for copy in copies)
    with django_assert_max_num_queries(11) as captured:
        admission.admit_due()
    assert all(query["sql"].lstrip("(").startswith("SELECT") for query in captured)
    assert Job.objects.filter(state=WAIT).count() == 1000


@pytest.mark.django_db(transaction=True)
def test_a_limit_holds_under_submissions_resumes_and_scans_at_once(alice, bob):
    paused = [alice.submit() for _ in range(3)]
    for job in paused:
        act(alice, job, "pause")
    group("lab", alice, bob, gpus=3)
    resumes = [lambda job=job: act(twin(alice), job, "resume") for job in paused]
    at_once(*resumes, *(twin(person).submit for person in (alice, bob) * 3), admission.admit_due)
    admission.admit_due()
    assert [Job.objects.filter(state=state).count() for state in (GO, WAIT)] == [3, 6]

    expected = list(Submission.objects.filter(admitted=False, closed=False).values_list("job", flat=True)[:3])
    for job in Job.objects.filter(state=GO):
        act(alice if job.owner == alice.user else bob, job, "cancel")
    at_once(*[admission.admit_due] * 3, twin(alice).submit, twin(bob).submit)
    assert {job.pk for job in Job.objects.filter(state=GO)} == set(expected)


@pytest.mark.django_db(transaction=True)
def test_storage_holds_under_uploads_at_once(alice, bob, home):
    home.mkdir(exist_ok=True)
    group("lab", alice, bob, storage_gb=5 * MB)
    large = 2 << 20
    calls = [
        *(lambda n=n: twin(alice).api.post("/api/v1/datasets", {"filename": f"{n}", "size": large}) for n in range(5)),
        *(lambda n=n: twin(bob).send(files=upload("data", bytes([n]) * large)) for n in range(3)),
    ]
    assert sorted(response.status_code for response in at_once(*calls)) == [201] * 2 + [413] * 6


@pytest.mark.django_db(transaction=True)
def test_a_job_that_is_cancelled_as_its_turn_comes_is_not_sent(alice):
    limit(alice, gpus=1)
    first, job, later = (alice.submit() for _ in range(3))
    act(alice, first, "cancel")
    at_once(admission.admit_due, lambda: act(twin(alice), job, "cancel"))
    admission.admit_due()
    assert states(job, later) == ["cancelled", GO]
    assert not job.submissions.filter(closed=False).exists()
