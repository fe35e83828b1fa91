"""The real schedulers say which GPU is the job's, inside a sandbox that has its own process ids."""

import json

import pytest

from gpuportal.runner import bundle
from tests.nvidia_smi import NvidiaSmi
from tests.practice.login import SCHEDULERS, Login
from tests.runner.harness import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.full]

SPEC = {"format": 1, "entry": "train.py", "arguments": [], "seed": 1, "access": "shared", "sample_seconds": 0.2}
SCRIPT = "import os, time\nwhile not os.path.exists('../../go'): time.sleep(0.05)"


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_one_assigned_gpu_is_sampled_with_its_neighbour(practice, scheduler):
    folder = practice.clusters._state / f"sandbox/data/sampled-{scheduler}"
    NvidiaSmi(folder / "smi").set(foreign=[{"pid": 4100001, "name": "/opt/miner -x", "memory_mb": 900}])
    for name in ("inputs", "starts", "checkpoints", "incoming", "keep", "requests", "replies", "work"):
        (folder / name).mkdir()
    (folder / "inputs/train.py").write_text(SCRIPT)
    (folder / "spec.json").write_text(json.dumps(SPEC))
    (folder / "runner.pyz").write_bytes(bundle.build())
    journal = folder / "starts/0001/journal-0.jsonl"

    def sampled():
        events = map(json.loads, journal.read_bytes().split(b"\n")[:-1]) if journal.exists() else ()
        return next((event["gpus"] for event in events if event["event"] == "sample" and event["gpus"]), None)

    login = Login(practice.access)
    try:
        there = f"/practice/data/{folder.name}"
        login.submit(scheduler, f"cd {there}; PATH={there}/smi:$PATH {practice.access.python} runner.pyz spec.json")
        (gpu,) = wait_for(sampled, "a sample", 90)
    finally:
        (folder / "go").touch()
        login.close()
    assert (gpu["ours"], gpu["foreign"]) == (True, [{"pid": 4100001, "name": "miner", "user": None, "memory_mb": 900}])
