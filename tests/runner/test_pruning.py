"""Which checkpoints stay in the job folder."""

import os
import signal

import pytest

from gpuportal.runner import checkpoints
from tests.runner.counting import COUNTS, held_at, rounds
from tests.runner.harness import wait_for


def test_the_newest_stay_with_the_pinned_and_what_those_need(either_job):
    job = either_job(COUNTS, arguments=["5"], keep_checkpoints=2)
    for name, needs in {"000001-0001": [], "000002-0001": [], "000003-0001": ["000001-0001"]}.items():
        (job.folder / "checkpoints" / name).mkdir()
        (job.folder / "checkpoints" / name / "weights.npz").write_text(name)
        checkpoints.seal(job.folder / "checkpoints" / name, 1, int(name[:6]), needs)
    (job.folder / "keep/000003-0001").touch()
    (job.folder / "checkpoints/mine.txt").touch()
    job.change_spec(first_start=2)
    start = job.run()
    assert len(start.model_files()) == 6
    assert job.checkpoints() == ["000000-0002-0003", "000000-0002-0004", "000001-0001", "000003-0001", "mine.txt"]
    assert sorted(start.names("pruned")) == ["000000-0002-0001", "000000-0002-0002", "000002-0001"]
    assert not any((job.folder / "incoming").iterdir())


def test_damaged_checkpoints_do_not_count_among_the_newest(either_job):
    job = either_job(COUNTS, arguments=["7"])
    held_at(job, 6).stop(signal.SIGKILL)
    (job.folder / "checkpoints/000000-0001-0004/files/count").write_text("X")
    (job.folder / "checkpoints/000000-0001-0003/manifest.json").write_text("{")
    job.change_spec(keep_checkpoints=3)
    assert job.run().names("pruned") == ["000000-0001-0001"]
    assert rounds(job.checkpoints()) == [2, 3, 4, 5, 6]


def test_what_killed_starts_left_is_cleared_but_not_the_scripts_files(make_job):
    job = make_job(COUNTS, arguments=["2"], first_start=3)
    left = ["incoming/000001-0001/a", "incoming/x.discarded/a", "work/0001.runner/a"]
    spared = ["incoming/000001-0004/a", "incoming/portal/a", "work/0002.runner/a", "work/0001/a"]
    for name in left + spared:
        (job.folder / name).parent.mkdir()
        (job.folder / name).touch()
    os.utime(job.folder / "work/0001.runner", (0, 0))
    job.run()
    assert [name for name in left + spared if (job.folder / name).parent.exists()] == spared


@pytest.mark.full
def test_htcondors_copies_leave_the_node(chirp_job):
    job, proxy = chirp_job(COUNTS, arguments=["9"])
    held_at(job, 3, cwd=proxy.announce(job.scratch())).stop()
    scratch = proxy.announce(job.scratch())
    held_at(job, 4, cwd=scratch)
    wait_for(lambda: not any((scratch / "checkpoints").iterdir()), "the copies to go")
    assert rounds(job.checkpoints()) == [1, 2, 3]
