import pytest

from gpuportal.schedulers.values import Cause, Phase, Status
from jobs import actions


def test_success_waits_for_the_model(run):
    run.finish()
    assert run.follow().state == "syncing"
    assert run.sync().state == "succeeded"


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"exit_code": 3}, "The script exited with code 3: ValueError: bad shape"),
        ({"exit_code": 137}, "SIGKILL"),
        ({"error": "The checkpoint does not fit."}, "does not fit"),
        ({"model": None}, "left no model.tar.gz"),
        ({"model": {"size": 5, "sha256": "0" * 64}}, "does not match its checksum"),
        ({"model": {"size": 6, "sha256": "0" * 64}}, "less than its 6 bytes"),
        ({"model": {"size": 2**60, "sha256": "0" * 64}}, "larger than the 100 GB"),
        ({"exit_code": False}, "no exit code"),
        ({"format": 2}, "format is not known"),
        ({"padding": "x" * 5_000_000}, "result file cannot be used"),
    ],
)
def test_a_failure_is_never_a_success_and_keeps_its_log_and_checkpoint(run, alice, result, reason):
    run.print(b"Traceback (most recent call last):\nValueError: bad shape\n")
    run.checkpoint(2)
    run.finish(**result)
    job = run.sync()
    assert (job.state, job.checkpoint_epoch) == ("failed", 2)
    assert reason in job.reason
    assert b"bad shape" in run.log
    assert [row["name"] for row in alice.get(f"jobs/{job.pk}/artifacts").json()] == ["checkpoint-000002-0001.tar"]


@pytest.mark.parametrize(
    ("status", "state", "reason", "finding"),
    [
        (Status(Phase.ENDED, Cause.EXITED, exit_code=0), "failed", "without a result", None),
        (Status(Phase.ENDED, Cause.TIME), "failed", "time limit", "time-limit"),
        (Status(Phase.ENDED, Cause.EVICTED), "failed", "evicted", "preempted"),
        (Status(Phase.ENDED, Cause.CANCELLED), "cancelled", "not through the portal", None),
        (Status(Phase.HELD, Cause.MEMORY, "over limit"), "held", "more than the 2,048 MB", "host-oom"),
        (Status(Phase.QUEUED, reason="Resources"), "queued", "Resources", None),
        (Status(Phase.UNKNOWN), "running", "", None),
        (Status(Phase.MISSING), "running", "does not list this job", None),
    ],
)
def test_without_a_result_the_schedulers_word_decides(run, settings, status, state, reason, finding):
    settings.RESULT_SETTLE_SECONDS = 0
    run.say("start")
    run.follow()
    run.hear(status)
    job = run.follow()
    assert job.state == state
    assert reason in job.reason
    assert [found["cause"] for found in job.findings] == ([finding] if finding else [])


@pytest.mark.parametrize("status", [Status(Phase.ENDED, Cause.EXITED, exit_code=0), Status(Phase.MISSING)])
def test_a_result_that_shows_late_still_counts(run, status):
    run.say("start")
    run.follow()
    run.hear(status)
    assert run.follow().state == "running"
    run.finish()
    job = run.sync()
    assert (job.state, job.reason) == ("succeeded", "")


def test_a_job_that_stays_missing_fails_in_the_end(run, settings):
    run.hear(Status(Phase.MISSING))
    assert run.hear(Status(Phase.QUEUED)).reason == ""
    run.hear(Status(Phase.MISSING))
    settings.MISSING_SECONDS = 0
    run.hear(Status(Phase.MISSING))
    assert run.follow().state == "failed"


def test_a_cancellation_stands_and_keeps_what_was_trained(run):
    run.checkpoint(1)
    actions.cancel(run.job.pk)
    run.say("interrupted")
    run.finish()
    job = run.sync()
    assert (job.state, run.events("eviction")) == ("cancelled", [])
    assert [artifact.stage for artifact in job.artifacts.all()] == ["ready", "ready"]


def test_a_finished_job_is_not_left_in_the_queue(run):
    run.finish()
    run.sync()
    assert run.hear(Status(Phase.HELD, Cause.OTHER, "no output")).state == "succeeded"
    assert run.job.submissions.get().unwanted
    assert run.hear(Status(Phase.ENDED, Cause.CANCELLED)).state == "succeeded"
    assert run.job.submissions.get().closed
