"""The job folder reached through chirp, and chirp that is broken or off."""

import json
import random
import signal

import pytest

from tests.runner.chirp_proxy import HANG_UP_AFTER, HANG_UP_BEFORE, NO_SPACE, NOT_AUTHORIZED
from tests.runner.harness import SCRIPTS, wait_for

WRITES = """
    import random
    for line in range(2000): print(line)
    open("weights", "wb").write(random.Random(0).randbytes(3_000_000))
    """
LINES = "".join(f"{line}\n" for line in range(2000))


def hang_up_on_first_tries(when):
    """Each command fails the first time that it concerns a path."""
    seen = set()

    def fault(command, path):
        if command == "cookie" or (command, path) in seen:
            return None
        seen.add((command, path))
        return None if command == "mkdir" and path.startswith("starts/") and when == HANG_UP_AFTER else when

    return fault


@pytest.mark.parametrize("when", [None, HANG_UP_BEFORE, HANG_UP_AFTER])
def test_everything_arrives_once_through_dropped_connections(chirp_job, when):
    job, proxy = chirp_job(WRITES)
    proxy.fault = hang_up_on_first_tries(when)
    start = job.run(cwd=proxy.announce(job.scratch()))
    assert start.model_files() == {"weights": random.Random(0).randbytes(3_000_000)}
    assert start.log == LINES
    assert [event["event"] for event in start.events()] == ["start", "packages"]


def test_the_script_runs_on_while_chirp_is_down_and_the_log_catches_up(chirp_job):
    job, proxy = chirp_job("print('first'); open('done', 'w')")
    scratch = proxy.announce(job.scratch())
    proxy.fault = lambda command, path: HANG_UP_BEFORE if (scratch / "work/0001").exists() else None
    start = job.start(cwd=scratch)
    wait_for((scratch / "work/0001/done").exists, "the script to finish")
    assert (start.log, start.result) == ("", None)
    proxy.fault = lambda command, path: None
    assert start.wait().model_files() == {"done": b""}
    assert start.log == "first\n"


def test_an_eviction_does_not_wait_for_a_chirp_that_is_down(chirp_job):
    job, proxy = chirp_job("import signal; print('ready'); signal.pause()")
    start = job.start(cwd=proxy.announce(job.scratch()))
    start.wait_for_log("ready")
    proxy.fault = lambda command, path: HANG_UP_BEFORE
    start.process.terminate()
    assert (start.process.wait(20), start.result) == (75, None)


def test_a_model_that_the_login_node_refuses_is_a_failure(chirp_job):
    job, proxy = chirp_job(WRITES)
    proxy.fault = lambda command, path: NOT_AUTHORIZED if command == "write" and "model.tar.gz" in path else None
    start = job.run(cwd=proxy.announce(job.scratch()))
    assert (start.status, start.result["model"]) == (1, None)
    assert "not authorized" in start.result["error"]


@pytest.mark.parametrize("how", ["no configuration", "garbled configuration", "no proxy", "files refused", "hangs up"])
def test_without_chirp_everything_goes_to_the_outbox(chirp_job, how):
    job, proxy = chirp_job(WRITES)
    scratch = job.scratch() if how == "no configuration" else proxy.announce(job.scratch())
    if how == "garbled configuration":
        (scratch / ".chirp.config").write_text("nonsense")
    elif how == "no proxy":
        proxy.close()
    elif how == "files refused":
        proxy.fault = lambda command, path: None if command == "cookie" else NOT_AUTHORIZED
    elif how == "hangs up":
        proxy.fault = lambda command, path: HANG_UP_BEFORE
    start = job.run(cwd=scratch)
    start.folder = scratch / "outbox/starts/0001"
    assert (list(start.model_files()), start.log) == (["weights"], LINES)
    assert "chirp off" in start.notices[0]
    assert not any((job.folder / "starts").iterdir())


def test_the_outbox_does_not_overwrite_an_earlier_start(make_job, tmp_path):
    job = make_job("", access="chirp")
    (tmp_path / "ad").write_text("NumJobStarts = 2\n")
    scratch = job.scratch()
    job.run(cwd=scratch, _CONDOR_JOB_AD=str(tmp_path / "ad"))
    assert json.loads((scratch / "outbox/starts/0003/result.json").read_text())["exit_code"] == 0


@pytest.mark.slow
@pytest.mark.full
def test_a_killed_fit_resumes_on_another_node_though_one_upload_failed(chirp_job):
    job, proxy = chirp_job(SCRIPTS / "arrays.py", checkpoint_epochs=2)
    proxy.fault = lambda command, path: NO_SPACE if command == "write" and "000002" in path else None
    first = job.evict("Epoch 6/6", checkpoint=4, number=signal.SIGKILL, cwd=proxy.announce(job.scratch()))
    assert job.checkpoints() == ["000004-0001"]
    assert "The checkpoint of epoch 2 could not be stored" in first.notices[-1]

    second = job.run(cwd=proxy.announce(job.scratch()))
    assert (second.positions("resumed"), second.positions("epoch")) == ([4], [5, 6])
    assert "model.keras" in second.model_files()
