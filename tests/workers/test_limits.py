import pytest

from gpuportal.schedulers.values import Cause, Phase, Status
from jobs import admission
from jobs.models import Job, Quota
from jobs.quotas import overruns
from tests.labs import limit, spend, states
from workers import delivery, submitting


@pytest.fixture
def training(run):
    run.hear(Status(Phase.RUNNING))
    run.checkpoint(3)
    run.sync()
    return run


def use_up_hours(person):
    limit(person, gpu_hours=1)
    spend(person, 1)
    overruns.withdraw_due()


def test_no_worker_sends_a_waiting_job(run, alice):
    limit(alice, gpus=1)
    job = alice.submit(cluster="practice-slurm")
    for delivered in (False, True):
        job.submissions.update(delivered=delivered)
        assert not (delivery.due(run.link).exists() or submitting.due(run.link).exists())
    run.finish()
    run.sync()
    admission.admit_due()
    assert [submission.job for submission in submitting.due(run.link)] == [job]


def test_a_job_keeps_its_gpus_until_its_scheduler_has_let_it_go(training, alice):
    limit(alice, gpus=1)
    job = alice.submit()
    training.post("pause")
    admission.admit_due()
    assert states(job) == ["waiting"]
    training.leave()
    admission.admit_due()
    assert (states(job), training.post("resume")["state"]) == (["submitting"], "waiting")


def test_a_continuation_keeps_its_place(training, alice):
    limit(alice, gpus=1)
    job = alice.submit()
    assert training.leave(Cause.TIME).state == "submitting"
    admission.admit_due()
    assert (states(job), training.submit().state) == (["waiting"], "queued")


@pytest.mark.parametrize(
    ("lowered", "reason"),
    [({"gpu_hours": 1}, "waits for GPU-hours"), ({"storage_gb": 1e-9}, "for storage"), ({"gpus": 1}, "waits for GPUs")],
)
def test_a_continuation_waits_at_a_limit(training, alice, lowered, reason):
    alice.submit()
    spend(alice, 2)
    limit(alice, **lowered)
    job = training.leave(Cause.TIME)
    assert (job.state, reason in job.reason) == ("waiting", True)
    Quota.objects.all().delete()
    admission.admit_due()
    assert training.submit().state == "queued"


@pytest.mark.parametrize(("gpus", "state"), [(1, "submitting"), (2, "waiting")])
def test_a_held_job_keeps_its_place_unless_it_asks_for_more(training, alice, gpus, state):
    limit(alice, gpus=2)
    _, behind = alice.submit(), alice.submit()
    training.hear(Status(Phase.HELD, Cause.MEMORY))
    assert training.post("resume", gpus=gpus)["state"] == state
    admission.admit_due()
    assert states(behind) == ["waiting"]


def test_a_running_job_saves_and_waits_when_the_hours_are_used_up(training, alice, django_assert_max_num_queries):
    use_up_hours(alice)
    assert (training.job.state, training.sent.leaving, training.sent.unwanted) == ("waiting", True, False)
    assert training.hear(Status(Phase.RUNNING)).state == "waiting"
    training.checkpoint(4)
    job = training.leave()
    assert (job.state, training.offered(), "GPU-hours" in job.reason) == ("waiting", [4, 3], True)
    with django_assert_max_num_queries(10) as captured:
        overruns.withdraw_due()
        admission.admit_due()
    assert all(query["sql"].lstrip("(").startswith("SELECT") for query in captured)
    training.keep_house()
    limit(alice, gpu_hours=2)
    admission.admit_due()
    assert training.submit().state == "queued"
    assert (training.folder / "checkpoints/000004-0001").is_dir()
    assert not training.sent.needs_portal


def test_a_job_that_finishes_on_its_way_out_has_succeeded(training, alice):
    use_up_hours(alice)
    training.finish()
    assert (training.sync().state, training.job.submissions.count()) == ("succeeded", 1)


def test_a_job_can_be_cancelled_on_its_way_out(training, alice):
    use_up_hours(alice)
    training.post("cancel")
    assert training.leave().state == "cancelled"


def test_an_unprotected_job_keeps_its_node_but_gets_no_other(run, alice):
    run.hear(Status(Phase.RUNNING))
    Job.objects.update(protection={"level": "none"})
    use_up_hours(alice)
    assert run.job.state == "running"
    run.hear(Status(Phase.QUEUED))
    overruns.withdraw_due()
    assert run.job.state == "waiting"


@pytest.mark.job(trial="true", nodes=2)
def test_a_trial_spends_the_hours_of_one_node_and_runs_to_its_end(run, alice):
    run.say("start")
    run.follow()
    use_up_hours(alice)
    assert (run.job.starts.get().gpus, run.sent.leaving) == (1, False)
