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
        ({"exit_code": 137, "time": 1}, "SIGKILL"),
        ({"error": "The checkpoint does not fit."}, "does not fit"),
        ({"model": None}, "left no model.tar.gz"),
        ({"model": {"size": 5, "sha256": "0" * 64}}, "does not match its checksum"),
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
        (Status(Phase.ENDED, Cause.TIME), "submitting", "", None),
        (Status(Phase.ENDED, Cause.EVICTED), "submitting", "", None),
        (Status(Phase.ENDED, Cause.EXITED, exit_code=137), "submitting", "", None),
        (Status(Phase.HELD, Cause.TIME), "submitting", "", None),
        (Status(Phase.HELD, Cause.FAULT), "submitting", "", None),
        (Status(Phase.HELD, Cause.OTHER, "by the admin"), "held", "by the admin", None),
        (Status(Phase.ENDED, Cause.MEMORY), "held", "such as 4,096 MB", "host-oom"),
        (Status(Phase.ENDED, Cause.OTHER, "DEADLINE"), "failed", "DEADLINE", None),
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
    run.hear(status)
    assert run.follow().state == "queued"
    run.finish()
    job = run.sync()
    assert (job.state, job.reason) == ("succeeded", "")


def test_a_job_that_stays_missing_is_submitted_again_in_the_end(run, settings):
    run.hear(Status(Phase.MISSING))
    assert run.hear(Status(Phase.QUEUED)).reason == ""
    run.hear(Status(Phase.MISSING))
    settings.MISSING_SECONDS = 0
    run.hear(Status(Phase.MISSING))
    assert run.follow().state == "submitting"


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


def test_a_file_system_that_is_away_fails_no_job(run, settings):
    settings.RESULT_SETTLE_SECONDS = 0
    away = run.folder.with_name("away")
    run.checkpoint(1)
    run.finish()
    run.folder.rename(away)
    run.hear(Status(Phase.ENDED, Cause.EXITED, exit_code=0))
    assert run.follow().state == "queued"
    away.rename(run.folder)
    assert run.follow().state == "syncing"
    run.folder.rename(away)
    assert run.sync(rounds=5).state == "syncing"
    away.rename(run.folder)
    job = run.sync()
    assert (job.state, job.checkpoint_epoch) == ("succeeded", 1)


def test_a_model_that_never_shows_fails_the_job_in_the_end(run, settings):
    run.finish(model={"size": 6, "sha256": "0" * 64})
    assert run.sync(rounds=5).state == "syncing"
    settings.MISSING_SECONDS = 0
    job = run.sync()
    assert job.state == "failed"
    assert "less than its 6 bytes" in job.reason


def test_a_superseded_starts_failure_does_not_end_the_job(run):
    run.say("start", 1)
    run.say("start", 2)
    run.finish(1, exit_code=1, model=None)
    assert run.follow().state == "running"
    run.finish(2)
    assert run.sync().state == "succeeded"


def test_a_superseded_starts_success_ends_the_job_and_the_other_start(run, settings):
    run.say("start", 1)
    run.say("start", 2)
    run.finish(1)
    assert run.sync().state == "succeeded"
    assert not run.hear(Status(Phase.RUNNING)).submissions.get().unwanted
    settings.RESULT_SETTLE_SECONDS = 0
    assert run.hear(Status(Phase.RUNNING)).submissions.get().unwanted


def test_a_failure_without_a_traceback_quotes_the_last_line(run):
    run.print(b"loading\nno data found\n\n")
    run.finish(exit_code=2, model=None)
    assert run.follow().reason == "The script exited with code 2. Its last line: no data found"
