"""Two ranks on one node save and resume together."""

import json
import socket

import pytest

from tests.runner.trainers.runs import SCRIPTS, SHARED, job_of, levels, plain_results, results, resumed, warn

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(900)]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def test_lightning_starts_its_own_second_rank(make_job):
    job = job_of(make_job, "lightning_fits.py", "ddp")

    first = warn(job, "ddp 1.2", everything=True, **LOOPBACK)
    last = job.run(**LOOPBACK)

    assert resumed(last) == [(1, 3)], first.story + last.story
    assert (last.notices, levels(last)) == ([], ["exact"])
    assert results(last.log) == plain_results(job, **LOOPBACK)


def test_trainer_under_torchrun(make_job):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = f"python -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    files = {**SHARED, "train.py": SCRIPTS / "trainer_runs.py"}
    job, whole = (make_job(f"{launch} train.py ddp", entry="run.sh", interpreter="shell", files=files) for _ in "ab")

    first = warn(job, "ddp 8", **LOOPBACK)
    last = job.run(**LOOPBACK)

    assert resumed(last) == [(1, 3)], first.story + last.story
    assert (last.notices, levels(last)) == ([], ["exact"])
    assert results(last.log) == results(whole.run(**LOOPBACK).log) != []


def test_forked_ranks_are_declared_unprotected(make_job):
    job = job_of(make_job, "small.py")

    start = job.run(GIVEN=json.dumps({"trainer": {"devices": 2, "strategy": "ddp_fork"}}), **LOOPBACK)

    assert (start.status, levels(start), job.checkpoints()) == (0, ["none"], []), start.story
    assert "spawned or forked" in start.events("protection")[0]["reason"]
