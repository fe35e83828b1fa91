import json

import pytest

from gpuportal.schedulers.values import Cause
from jobs.models import Job
from jobs.secrets import vault
from workers import housekeeping


@pytest.fixture
def run(run):
    """Its first submission has been evicted, and the second is the first to have a secret."""
    vault.put(run.job.owner_id, "TOKEN", "first value")
    Job.objects.update(secrets=["TOKEN"])
    run.leave(Cause.EVICTED)
    run.submit()
    run.file = run.folder / "secrets.json"
    return run


def test_values_lie_in_a_private_file_only_while_a_scheduler_has_the_job(run):
    run.keep_house()
    assert (json.loads(run.file.read_text()), run.file.stat().st_mode & 0o777) == ({"TOKEN": "first value"}, 0o600)
    assert [
        path for path in run.folder.rglob("*") if path.is_file() and b"first value" in path.read_bytes()[:9000]
    ] == [run.file]
    code = run.spec["code"]
    run.post("pause")
    run.leave()
    assert housekeeping.anything_due(run.link)
    assert (run.keep_house().state, run.file.exists(), housekeeping.anything_due(run.link)) == ("paused", False, False)

    vault.put(run.job.owner_id, "TOKEN", "second value")
    run.post("resume")
    run.submit()
    assert json.loads(run.file.read_text()) == {"TOKEN": "second value"} and run.spec["code"] != code


def test_a_late_removal_spares_the_next_submissions_file(run):
    code = run.spec["code"]
    run.leave(Cause.EVICTED)
    run.submit()
    assert (run.keep_house().state, run.file.exists(), run.spec["code"]) == ("queued", True, code)


def test_a_deleted_secret_fails_a_resubmission(run):
    vault.delete(run.job.owner_id, "TOKEN")
    run.leave(Cause.EVICTED)
    assert (run.submit().state, run.keep_house().reason[:34]) == ("failed", "The secret TOKEN has been deleted.")
    assert not run.file.exists()


def test_the_launchers_log_is_masked(run):
    run.write("launcher.log", b"+ export TOKEN='first value'\n")
    run.leave(Cause.OTHER)
    assert b"+ export TOKEN='[secret TOKEN]'\n" in run.log
