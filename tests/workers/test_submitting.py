"""Submitting once, against the real schedulers, with the worker cut off at the worst moments."""

import subprocess
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from clusters import leases
from clusters.models import Account, Pool
from gpuportal.practice.processes import wait_until
from gpuportal.schedulers.errors import Unreachable
from jobs import actions
from jobs.models import Job, Submission
from portal.server import practice as rows
from tests.people import upload
from workers import control, following, statuses, submitting
from workers.link import Address, Link

pytestmark = pytest.mark.slow
QUEUES = {
    "practice-htcondor": ["condor_q", "-af", "GpuportalToken"],
    "practice-slurm": ["squeue", "-h", "-t", "PD,R", "-o", "%j"],
}


@pytest.fixture(params=QUEUES)
def link(request, practice, registered):
    rows.register(practice.access)
    account = Account.objects.get(cluster__name=request.param)
    link = Link(leases.acquire(account.pk), Address.of(account))
    link.cluster = request.param
    link.queue = lambda: subprocess.check_output(practice.clusters.inside(QUEUES[request.param]), text=True)
    yield link
    link.scheduler.cancel([row.handle for row in Submission.objects.exclude(scheduler_id="")])
    link.close()


@pytest.fixture
def job(link, alice):
    return alice.submit(cluster=link.cluster, gpus=0, script=upload(content="import time; time.sleep(600)"))


def submit(link):
    Submission.objects.update(due=timezone.now())
    submitting.submit_due(link)
    return Job.objects.get()


def cut_off(link, monkeypatch, delivered):
    real = link.scheduler.submit

    def broken(requests):
        real(requests if delivered else [])
        raise Unreachable("The connection dropped.")

    with monkeypatch.context() as patch, pytest.raises(Unreachable):
        patch.setattr(link.scheduler, "submit", broken)
        submit(link)
    assert Job.objects.get().state == "submitting"


def watch_until(link, state):
    def reached():
        control.send_due(link)
        following.follow(link, Submission.objects.filter(closed=False))
        statuses.query(link, Submission.objects.filter(closed=False))
        return Job.objects.get().state == state

    wait_until(reached, 60, f"the job to be {state}")
    return Job.objects.get()


@pytest.mark.parametrize("delivered", [True, False])
def test_a_submit_with_no_answer_makes_one_job(link, job, monkeypatch, delivered):
    cut_off(link, monkeypatch, delivered)
    assert submit(link).state == "queued"
    assert link.queue().count(job.submissions.get().token) == 1


@pytest.mark.parametrize("delivered", [True, False])
def test_a_cancellation_during_the_doubt_leaves_no_job(link, job, monkeypatch, delivered):
    cut_off(link, monkeypatch, delivered)
    actions.cancel(job.pk)
    submit(link)
    watch_until(link, "cancelled")
    token = job.submissions.get().token
    wait_until(lambda: token not in link.queue(), 30, "the queue to be empty")


def test_a_cancellation_during_staging_stops_the_submit(link, job, monkeypatch):
    stage = link.scheduler.stage
    monkeypatch.setattr(link.scheduler, "stage", lambda *given: (stage(*given), actions.cancel(job.pk)))
    assert submit(link).state == "cancelled"
    assert job.submissions.get().token not in link.queue()


@pytest.mark.parametrize("link", ["practice-slurm"], indirect=True)
def test_a_refusal_fails_the_job_in_the_schedulers_words(link, alice):
    Pool.objects.filter(name="normal").update(partition="gone")
    alice.submit(cluster=link.cluster)
    job = submit(link)
    assert job.state == "failed"
    assert "invalid partition" in job.reason.lower()


@pytest.mark.parametrize("broken", [{"setup": "echo 'no such env: tf' >&2\nfalse"}, {"python": "/no/such/python"}])
def test_an_environment_that_does_not_start_fails_the_job_with_its_output(link, alice, broken):
    Account.objects.get(cluster__name=link.cluster).cluster.environments.update(**broken)
    alice.submit(cluster=link.cluster)
    submit(link)
    job = watch_until(link, "failed")
    assert "could not be started" in job.reason
    assert (b"no such env" if "setup" in broken else b"/no/such/python") in alice.get(f"jobs/{job.pk}/log").getvalue()


@pytest.mark.parametrize("link", ["practice-slurm"], indirect=True)
def test_a_job_that_cannot_be_staged_holds_up_no_other(link, alice, monkeypatch):
    jobs = [alice.submit(cluster=link.cluster, gpus=0) for _ in range(3)]
    stage = link.scheduler.stage

    def stage_but_one(request, *rest):
        if request.token == jobs[1].submissions.get().token:
            raise Unreachable("The transfer stalled.")
        stage(request, *rest)

    monkeypatch.setattr(link.scheduler, "stage", stage_but_one)
    for _ in range(2):
        Submission.objects.update(due=F("due") - timedelta(hours=1))
        with pytest.raises(Unreachable):
            submitting.submit_due(link)
    assert [job.state for job in Job.objects.order_by("id")] == ["queued", "submitting", "queued"]
