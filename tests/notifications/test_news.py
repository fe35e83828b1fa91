"""What is told, to whom, and how often."""

import contextlib
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from clusters import leases
from clusters.models import Account
from gpuportal.doctor.findings import Finding
from gpuportal.schedulers.errors import SignInNeeded
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs import actions, findings, notifications
from jobs.models import Job, Sweep
from jobs.models.notifications import Delivery, SweepEnding
from jobs.notifications import destinations, news, outbox, wording
from jobs.states import State
from jobs.transitions import locked, move
from workers import standing

OUT_OF_MEMORY = (
    b'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n'
    b"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
)


@pytest.fixture
def heard(me, smtp):
    """The subjects of the mails that have arrived."""
    me.mailbox()

    def heard():
        me.send()
        return [mail["Subject"] for mail in smtp.to("alice@example.invalid")]

    return heard


def find(job_id, cause, title="It is slow."):
    with locked(job_id) as job:
        findings.put(job, findings.RUNNING, [Finding(cause, False, title, "Seen.", "Mend it.")] if cause else [])


def end(job_id, state, cause=""):
    with locked(job_id) as job:
        move(job, State.SYNCING, "")
        findings.put(job, findings.LOG, [Finding(cause, True, f"It met {cause}.", "", "")] if cause else [])
        move(job, state, "")


def sweep_of(run, count):
    sweep = Sweep.objects.create(owner=run.person.user, name="rates", at_once=count)
    fields = Job.objects.values().get(pk=run.job_id) | {"id": None, "sweep_id": sweep.pk, "state": State.RUNNING}
    return sweep, [job.pk for job in Job.objects.bulk_create(Job(**fields) for _ in range(count))]


def test_a_success_is_told_once_its_model_is_here(run, heard, smtp):
    run.say("start")
    run.say("progress", epoch=3, epochs=3, metrics={"loss": 0.25})
    run.finish()
    assert (run.follow().state, heard()) == ("syncing", [])
    run.sync()
    assert heard() == heard() == [f"Job {run.job_id} succeeded: {run.job.name}"]
    text = smtp.mails[0].get_content()
    assert all(part in text for part in ("epoch 3 of 3", "loss 0.25", "Download its model"))
    assert f"https://gpu.example.invalid/jobs/{run.job_id}" in text.split()


def test_a_failure_and_its_cause_are_one_message(run, heard, smtp):
    run.say("start")
    run.print(OUT_OF_MEMORY)
    run.finish(exit_code=1, model=None)
    (finding,) = run.sync().findings
    assert heard() == [f"Job {run.job_id} failed: {run.job.name}"]
    assert finding["advice"] in smtp.mails[0].get_content()


def test_who_hears_only_of_findings_gets_the_fatal_one(run, me, heard):
    me.mailbox(events=["finding"])
    end(run.job_id, State.FAILED, "gpu-oom")
    assert heard() == [f"Job {run.job_id} has a finding: {run.job.name}"]


def test_a_hold_is_told_once_however_it_is_worded_and_again_after_a_resume(run, heard, smtp):
    run.hear(Status(Phase.HELD, Cause.MEMORY, "over 2048 MB"))
    run.hear(Status(Phase.HELD, Cause.MEMORY, "over 2 GB"))
    assert run.leave(Cause.MEMORY).state == "held"
    assert heard() == [f"Job {run.job_id} is held: {run.job.name}"]
    assert smtp.mails[0].get_content().count("Resume it with more memory") == 1
    run.post("resume", memory_mb=3000)
    run.submit()
    run.hear(Status(Phase.HELD, Cause.MEMORY, "over 3000 MB"))
    assert len(heard()) == 2


def test_a_finding_that_flaps_or_is_reworded_is_told_once(run, heard):
    run.hear(Status(Phase.RUNNING))
    for cause, title in [("slowdown", "Twice as slow."), ("slowdown", "Thrice."), ("", ""), ("slowdown", "Again.")]:
        find(run.job_id, cause, title)
    run.hear(Status(Phase.QUEUED))
    find(run.job_id, "slowdown")
    assert len(heard()) == 1
    find(run.job_id, "no-match")
    assert len(heard()) == 2


@pytest.mark.parametrize("wanted", [False, True])
def test_ones_own_cancellation_and_a_plain_wait_are_told_only_on_request(run, me, heard, wanted):
    if wanted:
        me.mailbox(events=["cancelled", "queued"])
    find(run.job_id, "queue-wait")
    run.post("cancel")
    assert run.leave().state == "cancelled"
    assert len(heard()) == 2 * wanted


def test_a_removal_on_the_cluster_is_told(run, heard):
    run.leave()
    assert heard() == [f"Job {run.job_id} was cancelled: {run.job.name}"]


def test_news_stands_or_falls_with_its_event(run, heard):
    with contextlib.suppress(KeyError), transaction.atomic():
        end(run.job_id, State.FAILED)
        assert Delivery.objects.count() == 1
        raise KeyError
    assert heard() == []


def test_a_fault_in_the_wording_does_not_hold_the_job_up(run, heard, monkeypatch, caplog):
    monkeypatch.setattr(wording, "of_state", lambda job: 1 / 0)
    end(run.job_id, State.FAILED)
    assert run.job.state == "failed" and "could not be worded" in caplog.text


def test_a_change_that_is_no_news_costs_no_query(run, heard, django_assert_num_queries):
    with django_assert_num_queries(4), locked(run.job_id) as job:  # the savepoint, the read, the write, the release
        job.epoch = 2


def test_others_and_the_deactivated_hear_nothing(run, bob, heard, smtp):
    destinations.add(bob.user.pk, "email", "bob@example.invalid")
    run.person.user.is_active = False
    run.person.user.save()
    end(run.job_id, State.FAILED)
    assert not Delivery.objects.exists()


@pytest.mark.parametrize("count", [12, pytest.param(1000, marks=pytest.mark.full)])
def test_a_sweep_is_told_once_for_each_trouble_and_once_at_its_end(run, heard, smtp, count):
    sweep, (*most, last) = sweep_of(run, count)
    troubles = [(State.FAILED, "gpu-oom"), (State.FAILED, "missing-file"), (State.SUCCEEDED, ""), (State.SUCCEEDED, "")]
    for number, job_id in enumerate(most):
        find(job_id, "slow-data-loading")
        end(job_id, *troubles[number % 4])
    assert [subject.split(" ", 2)[2].partition(":")[0] for subject in heard()] == ["has a finding", "failed", "failed"]
    assert f"first job of sweep {sweep.pk}" in smtp.mails[0].get_content()
    end(last, State.SUCCEEDED)
    assert heard()[3:] == heard()[3:] == [f"Sweep {sweep.pk} has finished: rates"]
    assert f"{count // 2} succeeded, {count // 2} failed" in smtp.mails[3].get_content()
    assert not SweepEnding.objects.exists()


def test_a_sweeps_end_is_told_once_though_two_workers_find_it(run, heard):
    sweep, (job_id,) = sweep_of(run, 1)
    end(job_id, State.SUCCEEDED)
    assert len(heard()) == 1
    news.note_ending(sweep.pk)
    assert len(heard()) == 1


def test_a_note_from_staff_is_told_once_for_a_sweep(run, heard, smtp):
    stale = run.job
    actions.cancel(run.job_id)
    for job in [stale, stale, *sweep_of(run, 3)[0].jobs.all()]:
        notifications.tell_owner(job, "Staff cancelled it:\0 its GPU idles.")
    assert len(heard()) == 3
    assert "its GPU idles." in smtp.mails[0].get_content()


def drop(account):
    Account.objects.update(lease_until=None)
    lease = leases.acquire(account.pk)
    for _ in range(2):
        standing.record(lease, account, SignInNeeded("The connection has ended."), None)


def test_a_dropped_login_is_told_once_if_it_has_jobs(run, heard, smtp):
    Account.objects.update(owner=run.person.user)
    sweep_of(run, 2)
    for account in Account.objects.all():
        drop(account)
    assert heard() == ["A cluster needs a sign-in: practice-slurm"]
    text = smtp.mails[0].get_content()
    assert "3 jobs" in text and "/clusters/practice-slurm/account" in text


def test_a_login_that_dropped_while_idle_is_told_when_a_job_comes(run, heard):
    drop(Account.objects.get(cluster__name="practice-htcondor"))
    assert heard() == []
    for _ in range(2):
        run.person.submit(cluster="practice-htcondor")
        assert heard() == ["A cluster needs a sign-in: practice-htcondor"]


def test_a_shared_login_is_told_to_staff_too(run, staff, bob, heard, smtp):
    for person in (staff, bob):
        destinations.add(person.user.pk, "email", f"{person.user}@example.invalid")
    drop(run.job.account)
    assert len(heard()) == 1 and len(smtp.mails) == 2
    assert "ask the portal's staff" in smtp.to("alice@example.invalid")[0].get_content()
    assert "/clusters/practice-slurm/shared" in smtp.to("staff@example.invalid")[0].get_content()


def test_old_deliveries_go_unless_their_job_or_sweep_goes_on(run, heard):
    _, (first, second) = sweep_of(run, 2)
    end(first, State.FAILED)
    find(run.job_id, "slowdown")
    heard()
    counts = []
    for job_id in (None, run.job_id, second):
        if job_id:
            Job.objects.filter(pk=job_id).update(state=State.SUCCEEDED)
        Delivery.objects.update(created=timezone.now() - timedelta(days=31))
        outbox.prune()
        counts.append(Delivery.objects.count())
    assert counts == [2, 1, 0]


def test_a_deleted_jobs_news_still_goes_out(run, heard):
    end(run.job_id, State.FAILED)
    actions.delete(run.job_id)
    assert len(heard()) == 1
