"""The runner where chirp is off, with the test in HTCondor's place."""

import json
import signal

import pytest

from gpuportal.runner import outbox
from gpuportal.runner.folder import LocalFolder
from gpuportal.schedulers.htcondor import feed


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_the_number_is_above_all_that_earlier_starts_can_have_taken(make_job, tmp_path):
    job = make_job("", access="chirp", first_start=5)
    (tmp_path / "ad").write_text("NumJobStarts = 1\nNumShadowStarts = 3\n")
    scratch = job.scratch()

    job.run(cwd=scratch, _CONDOR_JOB_AD=str(tmp_path / "ad"))

    assert [path.name for path in (scratch / "outbox/starts").iterdir()] == ["0007"]


@pytest.mark.parametrize(("executions", "status"), [(1, 0), (3, 1)])
def test_only_shadows_that_ran_the_job_count_as_idle_starts(make_job, tmp_path, executions, status):
    job = make_job("", access="chirp", most_idle_starts=3)
    (tmp_path / "ad").write_text(f"NumJobStarts = {executions}\nNumShadowStarts = 9\n")

    assert job.run(cwd=job.scratch(), _CONDOR_JOB_AD=str(tmp_path / "ad")).status == status


def test_an_interrupted_start_has_its_outbox_saved_before_it_leaves(make_job):
    job = make_job("import time\nprint('training')\ntime.sleep(300)", access="chirp")
    scratch = job.scratch()
    start = job.start(cwd=scratch)
    start.folder = scratch / "outbox/starts/0001"
    start.wait_for_log("training")

    assert start.stop(signal.SIGTERM).status == 85
    assert job.run(cwd=scratch).status == 75
    assert [path.name for path in (scratch / "outbox/starts").iterdir()] == ["0001"]
    assert start.events()[-1]["event"] == "interrupted"


def test_a_result_in_the_outbox_is_not_trained_for_again(make_job):
    job = make_job("", access="chirp")
    scratch = job.scratch()
    write(scratch, {"outbox/starts/0001/result.json": "{}"})

    assert job.run(cwd=scratch).status == 0
    assert [path.name for path in (scratch / "outbox/starts").iterdir()] == ["0001"]


def test_a_delivery_adds_what_the_job_folder_lacks_and_nothing_that_was_pruned(tmp_path):
    job, scratch = tmp_path / "job", tmp_path / "scratch"
    write(job, {"starts/0001/log-0.txt": "abcdef", "starts/0001/journal-0.jsonl": "12"})
    (job / "submits/ab/brought/000001-0001").mkdir(parents=True)
    (job / "work").mkdir()
    (scratch / "checkpoints").mkdir(parents=True)
    saved = {"starts/0001/log-0.txt": "abc", "starts/0001/journal-0.jsonl": "1234", "work/0002/a/b": "kept"}
    saved |= {"checkpoints/000001-0001/weights": "1", "checkpoints/000002-0001/weights": "2"}
    write(scratch / "outbox", saved | {"starts/0002/result.json": "{}"})

    outbox.deliver(scratch, LocalFolder(job), "submits/ab")

    assert {str(path.relative_to(job)): path.read_text() for path in job.rglob("*") if path.is_file()} == {
        **{"starts/0001/log-0.txt": "abcdef", "starts/0001/journal-0.jsonl": "1234", "starts/0002/result.json": "{}"},
        **{"checkpoints/000002-0001/weights": "2", "work/0002/a/b": "kept"},
    }
    assert sorted(path.name for path in (scratch / "checkpoints").iterdir()) == ["000001-0001", "000002-0001"]
    assert not [path for path in (scratch / "outbox").rglob("*") if path.is_file()]


@pytest.fixture
def fed(tmp_path):
    """What the portal makes of the feed's last bytes, given the sizes in the job folder."""
    folder = outbox.Outbox(tmp_path)
    folder.make_folder("starts/0002")
    events = [json.dumps({"event": event}).encode() + b"\n" for event in ("start", "checkpoint")]
    folder.write_at("starts/0002/journal-0.jsonl", 0, events[0])
    folder.write_at("starts/0002/log-0.txt", 0, b"\xff" * 30_000)
    folder.write_at("starts/0002/journal-0.jsonl", len(events[0]), events[1] + b'{"event": "cut sh')

    def fed(journal, log, window=1 << 20, before_checkpoint=False):
        sizes = f"{journal} starts/0002/journal-0.jsonl\n {log} starts/0002/log-0.txt\n99 starts/0001/log-0.txt\n"
        text = f"{sizes}gpuportal: the feed follows\n{(tmp_path / outbox.FEED).read_text()[-window:]}"
        additions = feed.parse(text, before_checkpoint)
        return additions and [(addition.offset, addition.data) for addition in additions]

    return fed


def test_the_feed_gives_whole_events_and_the_log_from_any_offset(fed):
    assert fed(0, 0) == [(0, b'{"event": "start"}\n{"event": "checkpoint"}\n'), (0, b"\xff" * 30_000)]
    assert fed(19, 29_000, window=9000) == [(19, b'{"event": "checkpoint"}\n'), (29_000, b"\xff" * 1000)]
    assert fed(0, 30_000, before_checkpoint=True) == [(0, b'{"event": "start"}\n')]


def test_an_end_of_the_feed_that_leaves_a_gap_is_not_used(fed):
    assert fed(19, 100, window=9000) is None
    assert fed(0, 30_000, window=9000) is None
