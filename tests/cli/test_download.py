import json
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuportal.cli.client import download, portal
from gpuportal.practice.processes import wait_until
from tests.cli.serving import add_artifact, answer, launch

MODEL = os.urandom(600_000)


@pytest.fixture
def job(server, alice):
    job = alice.submit()
    add_artifact(job, MODEL)
    return job


def here():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_download_is_whole_after_a_break_and_replaces_nothing_unasked(server, job, run):
    server.faults["/model.tar.gz"] = [server.cut_off(1000)]
    assert run("download", job.pk).out == "model.tar.gz\n"
    assert here() == {"model.tar.gz": MODEL}
    assert json.loads(run("download", job.pk, "--json").out)["fetched"] is False
    Path("model.tar.gz").write_bytes(b"mine")
    assert "--force" in run("download", job.pk, code=1).err
    server.faults["/model.tar.gz"] = [server.after(lambda: Path("late").write_bytes(b"mine"))]
    run("download", job.pk, "-o", "late", code=1)
    assert here() == {"model.tar.gz": b"mine", "late": b"mine"}
    run("download", job.pk, "--force")
    assert here()["model.tar.gz"] == MODEL


def test_a_download_goes_where_it_is_told(job, run):
    add_artifact(job, b"saved", "checkpoint-1.tar", "checkpoint")
    run("download", job.pk, "checkpoint-1.tar", "-o", "new/folder/")
    assert Path("new/folder/checkpoint-1.tar").read_bytes() == b"saved"
    assert run("download", job.pk, "-o", "-").raw == MODEL
    assert "585.9 KB" in run("download", job.pk, "--list").out
    assert "It has model.tar.gz, checkpoint-1.tar." in run("download", job.pk, "other", code=4).err
    assert "gone/x cannot be written" in run("download", job.pk, "-o", "gone/x", code=1).err
    os.mkfifo("pipe")
    assert "not a file" in run("download", job.pk, "-o", "pipe", "--force", code=1).err


def test_a_damaged_download_is_not_kept(job, run):
    Path(job.artifacts.get().file.path).write_bytes(MODEL[::-1])
    Path("model.tar.gz").write_bytes(b"mine")
    assert "checksum" in run("download", job.pk, "--force", code=7).err
    run("download", job.pk, "-o", "-", code=7)
    assert here() == {"model.tar.gz": b"mine"}


def test_a_download_that_is_stopped_leaves_nothing(server, job):
    stopped = threading.Event()

    def stalled(request, start):
        yield from server.cut_off(300_000)(request, start)
        stopped.wait(30)

    server.faults["/model.tar.gz"] = [stalled]
    with launch("download", job.pk) as process:
        wait_until(lambda: any(here().values()), 30, "the first bytes")
        assert "model.tar.gz" not in here()
        process.terminate()
        assert (process.wait(30), here()) == (143, {})
    stopped.set()


def ranges(server):
    return [each.get("HTTP_RANGE") for each in server.seen if each["PATH_INFO"].endswith("/model.tar.gz")]


def test_a_download_goes_on_from_each_break(server, job, run):
    def without_ranges(request, start):
        return server.cut_off(20_000)({**request, "HTTP_RANGE": ""}, start)

    server.faults["/model.tar.gz"] = [*[server.cut_off(1000)] * 12, without_ranges]
    assert run("download", job.pk, "-o", "-").raw == MODEL
    assert ranges(server) == [None, *(f"bytes={count}000-" for count in (*range(1, 13), 20))]


def test_the_next_run_goes_on_from_an_outage_and_still_verifies(server, job, run, monkeypatch):
    monkeypatch.setattr(download, "MOST_TRIES", 1)

    def break_off():
        server.faults["/model.tar.gz"] = [server.cut_off(1000), answer("503 Service Unavailable")]
        assert "Run this again to go on" in run("download", job.pk, code=6).err
        ((name, content),) = here().items()
        assert content == MODEL[:1000]
        return Path(name)

    partial = break_off()
    partial.write_bytes(b"spoiled")
    run("download", job.pk, code=7)
    break_off()
    run("download", job.pk)
    assert (here(), ranges(server)[-1]) == ({"model.tar.gz": MODEL}, "bytes=1000-")

    Path("mine").write_bytes(b"mine")
    partial.symlink_to("mine")
    run("download", job.pk, "--force")
    assert (here()["mine"], here()["model.tar.gz"]) == (b"mine", MODEL)


def test_a_rate_limit_is_waited_out(server, job, run, monkeypatch):
    def busy(seconds):
        return answer("429 Too Many Requests", b'{"detail": "Slow down."}', **{"Retry-After": seconds})

    waits = []
    monkeypatch.setattr(portal, "time", SimpleNamespace(sleep=waits.append, monotonic=time.monotonic))
    server.faults = {"/artifacts": [busy("2"), busy("0")], "/model.tar.gz": [busy("3")], "/jobs/preview": [busy("4")]}
    assert "Waiting 2 s" in run("download", job.pk).err
    Path("train.py").write_text("print(1)\n")
    assert "#SBATCH" in run("submit", "train.py", "--cluster", "practice-slurm", "--dry-run").out
    server.faults = {"/artifacts": [busy("3600")]}
    assert "Slow down. Run this again in 3600 s." in run("download", job.pk, code=6).err
    assert waits == [2, 1, 3, 4]
