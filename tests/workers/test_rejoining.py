"""After a restore, the job folders and the scheduler know of more than the database does."""

import json
from pathlib import Path

import pytest

from clusters import leases
from gpuportal.schedulers.values import Cause, Handle, Phase, Status
from jobs import actions, admission, submissions
from jobs.models import Job, Submission, Sweep
from jobs.sweeps import unsent
from portal.backups import archive, mending
from workers import delivery, submitting


class Cluster:
    """The queue is played by hand. What the job folders say is read for real."""

    def __init__(self, run):
        self.run, self.link = run, run.link
        self.queue, self.submitted, self.withdrawn = {}, [], []
        scheduler = self.link.scheduler
        scheduler._queue, scheduler._history, scheduler._records = lambda: self.queue, lambda _: {}, lambda _: {}
        scheduler.submit, scheduler.withdraw = self._submit, self.withdrawn.extend

    def _submit(self, requests):
        self.submitted += [request.token for request in requests]
        return [Handle(request.token, request.folder, "99") for request in requests]

    def has_had(self, folder, token, number):
        Path(folder, "submits", token).mkdir(parents=True)
        Path(folder, "submits", token, "receipt").write_text(f"{number}\n")

    def restore(self):
        mending.mend(archive.Ending(), "yesterday")
        self.link.lease = leases.acquire(self.link.lease.account_id)

    def work(self):
        for _ in range(2):
            Submission.objects.update(due=self.run.job.created)
            for submission in delivery.due(self.link):
                delivery.deliver(self.link, submission.pk)
            submitting.submit_due(self.link)


@pytest.fixture
def cluster(run):
    return Cluster(run)


def standing(job):
    return Job.objects.get(pk=job.pk).state, job.submissions.last().scheduler_id


def test_only_a_job_that_no_scheduler_has_had_is_submitted(cluster, alice):
    in_folder, in_queue, never, cancelled, called_off = (alice.submit(cluster="practice-slurm") for _ in range(5))
    for job, number in ((in_folder, 11), (cancelled, 13)):
        cluster.has_had(job.submissions.get().folder, job.submissions.get().token, number)
    cluster.queue[in_queue.submissions.get().token, "12"] = Status(Phase.QUEUED)
    cluster.restore()
    actions.cancel(cancelled.pk)
    actions.cancel(called_off.pk)
    cluster.work()
    assert cluster.submitted == [never.submissions.get().token]
    assert [*map(standing, (in_folder, in_queue, never, cancelled, called_off))] == [
        *(("queued", number) for number in ("11", "12", "99", "13")),
        ("cancelled", ""),
    ]
    assert cancelled.submissions.get().unwanted
    staged = [Path(job.submissions.get().folder, "spec.json").exists() for job in (in_folder, never)]
    assert staged == [False, True]


def test_a_waiting_job_is_found_before_its_turn_and_the_others_keep_theirs(cluster, alice):
    assert alice.send("sweeps", cluster="practice-slurm", grid="--lr 1 2 3", at_once=2).status_code == 201
    first, second, third = Sweep.objects.get().jobs.order_by("pk")
    cluster.has_had(first.submissions.get().folder, first.submissions.get().token, 11)
    cluster.restore()
    assert unsent.cancel(Sweep.objects.get(), {}) == []  # in bulk, the first would be left running
    cluster.work()
    assert [*map(standing, (first, second, third))] == [("queued", "11"), ("waiting", ""), ("waiting", "")]
    cluster.restore()
    admission.admit_due()
    cluster.work()
    assert [*map(standing, (second, third))] == [("queued", "99"), ("waiting", "")]


def test_a_continuation_that_the_backup_never_saw_leaves_before_the_next_is_sent(cluster, run, alice):
    stranger, neighbour = "f" * 32, alice.submit().submissions.get().token
    run.say("start")
    run.checkpoint(1)
    run.follow()
    cluster.restore()
    for token, number in ((stranger, 2), (neighbour, 3)):
        cluster.has_had(run.folder, token, number)
        cluster.queue[token, str(number)] = Status(Phase.RUNNING)
    assert run.leave(Cause.TIME).state == "submitting"
    del cluster.link.scheduler.query
    cluster.work()
    assert (cluster.submitted, {handle.token for handle in cluster.withdrawn}) == ([], {stranger})
    assert "saves and leaves first" in run.job.reason

    run.write("starts/0002/result.json", {"exit_code": 1})
    del cluster.queue[stranger, "2"]
    cluster.work()
    assert (len(cluster.submitted), json.loads((run.folder / "spec.json").read_text())["first_start"]) == (1, 3)
    assert run.follow().state == "queued"


def test_a_number_that_is_given_out_again_gets_another_folder(run):
    lost = run.sent
    lost.delete()
    assert submissions.add(run.job, lost.request).folder != lost.folder


def test_a_job_that_was_paused_after_the_backup_can_be_resumed(cluster, run):
    run.say("start")
    run.checkpoint(1)
    cluster.restore()
    assert run.leave(Cause.CANCELLED).state == "paused"
    run.post("resume")
    assert run.job.state == "submitting"
