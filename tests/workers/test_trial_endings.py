"""A trial on the portal's side: what it asks for, how it ends when the scheduler ends it, and the real job."""

import pytest

from gpuportal.schedulers.values import Cause, Phase, Status
from jobs.models import Job

pytestmark = pytest.mark.job(trial="true", minutes=600, arguments="--rate 3")
RUN = {"ending": "stopped", "seconds": 9, "steps": 40, "step_seconds": 0.1, "epoch_seconds": 100, "all_epochs": 20}
SAVED = {"name": "000000-0001-0000-00000040", "epoch": 0, "size": 2048, "seconds": 0.5}
SEEN = {"stage": "done", "python": "3.9.1", "starts": [RUN, {**RUN, "resumed": SAVED}], "save": SAVED}


def report(run):
    found = run.person.get(f"jobs/{run.job_id}").json()["trial"]
    return found | {check["name"]: (check["result"], check["reason"]) for check in found["checks"]}


def finish(run, **seen):
    run.say("start")
    run.say("trial", **SEEN | seen)
    run.write("starts/0001/result.json", {"format": 1, "exit_code": 0})
    return run.sync()


def test_it_asks_for_the_shortest_job_and_keeps_what_the_real_one_wants(alice):
    trial = alice.submit(trial="true", job_length="long", minutes=5000, gpus=2, memory_mb=3000)
    real = alice.api.post(f"/api/v1/jobs/{trial.pk}/rerun").json()
    short, long = (job.submissions.get().submit_file for job in (trial, Job.objects.get(pk=real["id"])))
    assert '+GPUJobLength = "short"' in short and "allowed_execute_duration = 1200\n" in short
    assert '+GPUJobLength = "long"' in long and "allowed_execute_duration = 300000\n" in long
    assert "request_gpus = 2" in short and "request_memory = 3000MB" in short
    assert (trial.minutes, real["trial"]) == (5000, None)
    assert alice.get(f"jobs/{trial.pk}").json()["trial"]["real_job"] == real["id"]


def test_the_report_estimates_the_run_and_one_button_submits_the_real_job_once(run, alice, bob):
    assert report(run)["verdict"] == "pending" and "Submit the real job" not in run.page()
    assert finish(run).state == "succeeded"
    fits = "About 33 min 20 s, for 20 epochs of about 1 min 40 s. That fits the time limit of 10 h."
    assert report(run)["time"] == ("passed", fits)
    assert "Submit the real job" in run.page() and "trial run" in alice.page("/jobs")
    assert bob.browser.post(f"/jobs/{run.job_id}/real").status_code == 404
    pressed = [alice.browser.post(f"/jobs/{run.job_id}/real").url for _ in range(2)]
    real = Job.objects.get(is_trial=False)
    assert pressed == [real.get_absolute_url()] * 2 and f"Open the real job, #{real.pk}" in run.page()
    assert (real.arguments, real.minutes, real.code_hash) == (["--rate", "3"], 600, run.job.code_hash)
    assert real.start_from == "" and real.submissions.get().folder != run.sent.folder


def test_a_real_job_that_is_no_longer_valid_opens_the_form(run, alice):
    finish(run)
    run.job.cluster.pools.update(max_minutes=60)
    response = alice.browser.post(f"/jobs/{run.job_id}/real", follow=True)
    assert "The job was not submitted" in response.text and Job.objects.count() == 1


@pytest.mark.parametrize(
    ("status", "check", "reason"),
    [
        (Status(Phase.ENDED, Cause.MEMORY), "memory", "Try again with more memory, such as 4,096 MB"),
        (Status(Phase.HELD, Cause.MEMORY), "memory", "Try again with more memory, such as 4,096 MB"),
        (Status(Phase.HELD, Cause.OTHER, "by the admin"), None, "taken off the cluster"),
        (Status(Phase.HELD, Cause.TIME), None, "not submitted again"),
        (Status(Phase.ENDED, Cause.EVICTED), None, "not submitted again"),
    ],
)
def test_a_trial_that_the_scheduler_stops_fails_and_is_not_submitted_again(run, status, check, reason):
    run.say("start")
    run.say("trial", stage="training", python="3.9.1", starts=[{"steps": 2}], peak_bytes=1 << 20)
    run.follow()
    run.hear(status)
    job, found = run.sync(), report(run)
    assert (job.state, job.submissions.count(), found["verdict"]) == ("failed", 1, "failed")
    assert reason in found["summary"] and (status.phase is Phase.ENDED or run.sent.unwanted)
    assert [each["name"] for each in found["checks"] if each["result"] == "failed"] == [check] * bool(check)
    assert found["save"] == found["resume"] == ("not reached", "The trial ended before this.")


def test_an_environment_that_does_not_start_fails_its_check(run):
    run.hear(Status(Phase.ENDED, Cause.EXITED, exit_code=70))
    assert run.sync().state == "failed"
    assert report(run)["environment"] == ("failed", run.job.reason) and "could not be started" in run.job.reason


def test_a_trial_can_be_cancelled_but_neither_paused_nor_resumed(run):
    assert "cannot be paused" in run.post("pause", 409)["detail"] and "Pause" not in run.page()
    run.post("cancel")
    assert (run.leave().state, report(run)["verdict"]) == ("cancelled", "cancelled")
    assert "cannot be resumed" in run.post("resume", 409)["detail"]


@pytest.mark.job
def test_a_real_job_cannot_become_a_trial(run, alice):
    run.say("trial", **SEEN)
    run.finish(exit_code=1)
    assert (run.sync().state, run.job.trial) == ("failed", {})
    assert "cannot be resumed as a trial" in run.post("resume", 422, trial="true")["detail"]
    assert "Trial run" not in alice.page(f"/jobs/{run.job_id}/resume") and "Trial run" in alice.page("/jobs/new")


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        ({"stage": "resuming"}, "failed"),
        ({"stage": ["done"]}, "failed"),
        ({"starts": [RUN, RUN]}, "failed"),
        ({"save": {**SAVED, "unsent": True, "send_error": "Disk quota exceeded"}}, "failed"),
        ({"starts": "many", "save": 3, "frameworks": [], "gpus": {}, "peak_bytes": -1}, "incomplete"),
        ({"starts": [{"ending": [], "protection": {"level": {}}, "seconds": 1e400}] * 99}, "incomplete"),
        ({"python": "<b>\0" * 9999, "starts": [{**RUN, "epoch_seconds": 1e9, "all_epochs": 2**31 - 1}]}, "incomplete"),
    ],
)
def test_a_report_with_gaps_or_nonsense_does_not_pass(run, seen, verdict):
    job = finish(run, **seen)
    assert report(run)["verdict"] == verdict
    assert len(str(job.trial)) < 3000 and "<b>" not in run.page()
