"""The time limit, restart loops and starts that overlap."""

import signal
import time

import psutil
import pytest

from gpuportal.runner import stop
from tests.runner.counting import COUNTS, counts, held_at


@pytest.mark.parametrize(
    ("limit", "upload", "margin"), [(60, 0.1, 15.3), (60, 40, 30), (3600, 0, 180), (43200, 0, 600), (43200, 900, 3300)]
)
def test_the_margin_grows_with_the_limit_and_the_uploads(limit, upload, margin):
    assert stop.margin(limit, upload) == pytest.approx(margin)


def test_a_start_stops_before_its_limit(make_job):
    job = make_job(COUNTS, arguments=["2"])
    first = job.run(WAIT_AT="1", GPUPORTAL_SECONDS="60", GPUPORTAL_BEGAN=str(time.time() - 44))
    assert (first.status, first.result, first.events()[-1]["cause"]) == (76, None, "time")
    assert job.run(GPUPORTAL_SECONDS="600", GPUPORTAL_BEGAN=str(time.time())).status == 0


def test_a_signal_during_the_last_save_asks_for_no_requeue(monkeypatch):
    monkeypatch.setenv("GPUPORTAL_SECONDS", "60")
    monkeypatch.setenv("GPUPORTAL_BEGAN", str(time.time() - 50))
    handler = signal.getsignal(signal.SIGTERM)
    try:
        request = stop.Stop()
        request.minds_time = True
        assert request.status == 76
        signal.raise_signal(signal.SIGTERM)
        assert request.status == 75
    finally:
        signal.signal(signal.SIGTERM, handler)


def test_starts_without_progress_end_the_job_and_a_new_submission_counts_afresh(make_job):
    job = make_job(COUNTS, arguments=["3"], most_idle_starts=2)
    held_at(job, 1).stop()
    held_at(job, 2).stop()
    held_at(job, 2).stop(signal.SIGKILL)
    assert job.run(GPUPORTAL_SECONDS="60", GPUPORTAL_BEGAN="0").status == 76
    fifth = job.run()
    assert (fifth.status, fifth.log) == (1, "")
    assert "interrupted 2 times in a row" in fifth.result["error"]
    job.change_spec(first_start=6)
    assert counts(job.run()) == [2, 3]


def test_an_older_start_stops_once_a_newer_has_a_result(either_job):
    job = either_job(COUNTS, arguments=["3"])
    older = held_at(job, 2)
    assert job.run().model_files()["count"] == b"3"
    assert (older.wait().status, older.result) == (0, None)


def test_an_older_start_neither_prunes_nor_fails_the_job(make_job, tmp_path):
    job = make_job(COUNTS.replace("else 0", "else 1"), arguments=["5"], keep_checkpoints=1)
    older = held_at(job, 2, GO=str(tmp_path / "go"))
    newer = held_at(job, 2)
    (tmp_path / "go").touch()
    assert (older.wait().status, older.result, older.events("pruned")) == (75, None, [])
    assert newer.names("resumed")[0] in job.checkpoints()


@pytest.mark.full
def test_a_script_that_is_killed_with_its_group_has_not_failed(make_job):
    start = held_at(make_job(COUNTS, arguments=["1"]), 1)
    children = psutil.Process(start.process.pid).children()
    for child in children:
        child.kill()
    assert (start.wait().status, start.result) == (75, None)


def test_a_model_that_is_being_stored_outlasts_a_warning(chirp_job):
    job, proxy = chirp_job("open('weights', 'w').write('trained')")

    def warn(command, path):
        if command == "open" and path.endswith("model.tar.gz"):
            start.process.terminate()

    proxy.fault = warn
    start = job.start(cwd=proxy.announce(job.scratch()))
    assert start.wait().model_files() == {"weights": b"trained"}
