"""A job folder on a file system that fills up."""

import contextlib
import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runner.chirp_proxy import NO_SPACE, UNKNOWN
from tests.runner.counting import COUNTS, counts, held_at, rounds
from tests.runner.harness import Job, wait_for

WAITS = """
    import os, time
    {}
    print("waiting")
    while not os.path.exists(os.environ["GO"]): time.sleep(0.02)
    {}
    """
FULL = "disk or quota is full"


class Disk:
    """A tmpfs of 12 MB in a mount namespace of its own, which others reach through /proc."""

    def __init__(self, outside):
        self.go = outside / "go"
        (outside / "mount").mkdir()
        script = 'mount -t tmpfs -o size=12m none "$0" && echo mounted && read _'
        command = ["unshare", "-rm", "sh", "-c", script, outside / "mount"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.is_mounted = bool(self._holder.stdout.readline())
        self._mount = outside / "mount"
        self._root = Path(f"/proc/{self._holder.pid}/root{self._mount}")
        self._jobs = []

    def job(self, script, **spec):
        python = self.go.with_name("python")
        enter = f"nsenter -t {self._holder.pid} -U -m --preserve-credentials"
        job = Job(self._root, script, python=python, **spec)
        python.write_text(
            f'#!/bin/sh\nexec {enter} sh -c \'cd "$0" && exec "$@"\' {self._mount}/job {sys.executable} "$@"'
        )
        python.chmod(0o755)
        self._jobs.append(job)
        return job

    def fill(self, leave=0):
        with (self._root / "ballast").open("ab", buffering=0) as ballast:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    ballast.write(bytes(1 << 20))
            ballast.truncate(ballast.tell() - leave)

    def free(self):
        (self._root / "ballast").unlink()

    def close(self):
        for job in self._jobs:
            job.close()
        self._holder.communicate()


@pytest.fixture
def disk(tmp_path):
    with contextlib.closing(Disk(tmp_path)) as disk:
        if not disk.is_mounted:
            pytest.skip("this system does not allow a user namespace with a tmpfs")
        yield disk


def reserve_journal(start):
    """Its last page may happen to be nearly full, and the tests read a few more lines from it."""
    start.wait_until(start.events, "the journal")
    subprocess.run(["fallocate", "--keep-size", "--length", "32K", start.folder / "journal-0.jsonl"], check=True)


def has_noticed(start, text):
    start.wait_until(lambda: any(text in notice for notice in start.notices), repr(text))


def test_a_start_on_a_full_disk_waits(disk):
    job = disk.job(COUNTS, arguments=["2"])
    disk.fill()
    start = job.start()
    start.wait_until((job.folder / "work/0001.runner").exists, "the start to be claimed")
    assert start.log == ""
    disk.free()
    assert start.wait().model_files()["count"] == b"2"


def test_a_finished_model_waits_for_room_and_the_log_is_whole(disk):
    job = disk.job(WAITS.format("open('weights', 'wb').write(os.urandom(1 << 20))", "print('x' * 50_000)"))
    start = job.start(GO=str(disk.go))
    start.wait_for_log("waiting")
    reserve_journal(start)
    disk.fill()
    disk.go.touch()
    has_noticed(start, FULL)
    assert start.result is None
    disk.free()
    assert len(start.wait().model_files()["weights"]) == 1 << 20
    assert start.log == f"waiting\n{'x' * 50_000}\n"


def test_a_script_that_fails_on_a_full_disk_resumes_from_its_checkpoint(disk):
    job = disk.job(COUNTS.replace("str(count))\n", "str(count).ljust(100_000 * (count == 3)))\n"), arguments=["4"])
    start = held_at(job, 3, GO=str(disk.go))
    reserve_journal(start)
    disk.fill()
    disk.go.touch()
    has_noticed(start, "ran out of room")
    disk.free()
    assert start.wait().model_files()["count"] == b"4"
    assert (counts(start), rounds(start.names("resumed"))) == ([1, 2, 3, 3, 4], [2])


def test_a_shell_that_ignores_a_full_disk_has_not_succeeded(disk):
    shell = "echo waiting; until [ -e $GO ]; do sleep 0.02; done; head -c 1000000 /dev/zero > weights; true"
    start = disk.job(shell, entry="run.sh", interpreter="shell").start(GO=str(disk.go))
    start.wait_for_log("waiting")
    reserve_journal(start)
    disk.fill(leave=500_000)
    disk.go.touch()
    has_noticed(start, "ran out of room")
    disk.free()
    assert start.wait().model_files() == {"weights": bytes(1_000_000)}


@pytest.mark.full
def test_a_scripts_own_failure_stands_once_there_is_room(disk):
    start = disk.job(WAITS.format("", "exit(3)")).start(GO=str(disk.go))
    start.wait_for_log("waiting")
    reserve_journal(start)
    disk.fill()
    disk.go.touch()
    has_noticed(start, "ran out of room")
    disk.free()
    assert start.wait().result["exit_code"] == 3


def test_without_room_for_long_the_start_ends_without_a_result(disk):
    start = disk.job(WAITS.format("", "exit(3)")).start(GO=str(disk.go), GPUPORTAL_ROOM_SECONDS="0.5")
    start.wait_for_log("waiting")
    reserve_journal(start)
    disk.fill()
    disk.go.touch()
    assert (start.wait().status, start.result, start.events()[-1]["cause"]) == (75, None, "room")


@pytest.mark.parametrize("code", [NO_SPACE, pytest.param(UNKNOWN, marks=pytest.mark.full)], ids=["disk", "quota"])
def test_through_chirp_the_rounds_go_on_and_everything_waits_for_room(chirp_job, code):
    job, proxy = chirp_job(COUNTS, arguments=["4"])
    no_room_for, refused = ["incoming/", "model", "result"], set()

    def refuse(command, path):
        if command not in ("mkdir", "write", "pwrite"):
            return None
        words = [word for word in no_room_for if word in path]
        if words or not refused:
            refused.update(words or ["claim"])
            return code
        return None

    proxy.fault = refuse
    start = job.start(cwd=proxy.announce(job.scratch()))
    wait_for(lambda: "model" in refused, "the model's upload")
    assert (start.result, job.checkpoints()) == (None, [])
    no_room_for = ["result"]
    wait_for(lambda: "result" in refused, "the result's upload")
    no_room_for = []
    assert start.wait().model_files()["count"] == b"4"
    assert (counts(start), rounds(job.checkpoints())) == ([1, 2, 3, 4], [3])


@pytest.mark.slow
@pytest.mark.full
def test_a_keras_model_that_could_not_be_exported_is_not_lost(disk):
    training = """import keras, numpy
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(numpy.ones((8, 2)), numpy.ones(8), epochs=2, verbose=0)"""
    start = disk.job(WAITS.format(training, "")).start(GO=str(disk.go))
    start.wait_until(lambda: "waiting" in start.log and 2 in start.positions("checkpoint"), "the fit's end")
    reserve_journal(start)
    disk.fill()
    disk.go.touch()
    start.wait_until(lambda: not start.working_folder.exists(), "the runner to wait for room")
    disk.free()
    assert list(start.wait().model_files()) == ["model.keras"]
    assert (start.positions("epoch"), start.positions("resumed")) == ([1, 2], [2])
