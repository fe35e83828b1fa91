"""Real starts journal what their processes and their GPUs do."""

import getpass
import os
import signal
import sys
import threading
from unittest import mock

import pytest

from gpuportal.runner import procfs
from gpuportal.runner.telemetry import sampler, usage
from tests.nvidia_smi import NvidiaSmi
from tests.runner.harness import is_gone, wait_for
from tests.runner.nodes.starts import Nodes

WAITING = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"
FORKING = """
    import mmap, os, time
    own = b"x" * (100 << 20)
    with open("data", "wb+") as data:
        data.truncate(100 << 20)
        mapped = mmap.mmap(data.fileno(), 0, prot=mmap.PROT_READ)
    sum(mapped[::4096])
    os.unlink("data")
    for _ in range(3):
        if not os.fork():
            time.sleep(600)
    for _ in range(10):
        if not os.fork():
            while time.process_time() < 0.05:
                pass
            os._exit(0)
        os.wait()
    print("used", sum(os.times()[:4]))
    time.sleep(600)
    """


def sample(start, condition=bool):
    """The first from now on that meets the condition."""
    seen = len(start.events("sample"))
    start.wait_until(lambda: any(map(condition, start.events("sample")[seen:])), "a sample")
    return next(filter(condition, start.events("sample")[seen:]))


def test_a_sample_follows_the_jobs_own_gpu_and_names_its_neighbour(make_job, tmp_path):
    smi = NvidiaSmi(tmp_path, 2)
    start = make_job(WAITING, sample_seconds=0.1).start(PATH=smi.path, CUDA_VISIBLE_DEVICES="1")

    first = sample(start, lambda each: each["gpus"])
    healthy = {"index": 1, "uuid": smi.uuids[1], "name": "NVIDIA A100-SXM4-80GB", "utilisation": 95, "throttle": []}
    healthy |= {"memory_mb": 30000, "total_mb": 81920, "clock_mhz": 1410, "max_clock_mhz": 1410}
    assert first["gpus"] == [{**healthy, "ours": True, "foreign": []}]
    assert first["node"] == start.events("start")[0]["node"]

    neighbour = {"pid": os.getpid(), "name": "/home/eve/a,b --token=x/y", "memory_mb": 900}
    smi.set(1, utilisation=0, throttle=["thermal", "idle"], foreign=[neighbour])
    (gpu,) = sample(start, lambda each: each["gpus"] and each["gpus"][0]["utilisation"] == 0)["gpus"]
    assert (gpu["throttle"], gpu["foreign"]) == (["thermal"], [{**neighbour, "name": "a,b", "user": getpass.getuser()}])

    smi.behave("fail")
    assert sample(start, lambda each: each["gpus"] is None)["memory_mb"] > 0
    smi.behave("well")
    assert sample(start, lambda each: each["gpus"])["gpus"][0]["ours"]


def test_shared_and_mapped_pages_are_not_charged_twice_and_brief_children_count(make_job):
    start = make_job(FORKING, sample_seconds=0.1).start(PATH="")
    start.wait_for_log("used")
    sample(start)
    last = sample(start)

    assert 100 <= last["memory_mb"] < 140
    assert last["gpus"] is None
    used = sum(each["cpus"] * each["seconds"] for each in start.events("sample"))
    assert used == pytest.approx(float(start.log.split()[1]), abs=0.15)


def test_pages_are_added_up_early_only_if_no_survivor_is_half_as_large_as_what_ended(monkeypatch):
    sizes, walk = {1: 90, 2: 100, 3: 100, 4: 10, 5: 10}, mock.Mock(return_value=5)
    monkeypatch.setattr(procfs, "resident_bytes", lambda pid: (sizes[pid], 0))
    monkeypatch.setattr(procfs, "share_bytes", walk)
    monkeypatch.setattr(usage.Allowance, "is_due", lambda _: False)
    memory, walked = usage.Memory(), []
    for pids in ([1, 2, 4], [1, 3, 4], [4, 5]):
        walk.reset_mock()
        memory.held_bytes(pids)
        walked.append(walk.called)
    assert walked == [True, False, True]


def test_after_a_late_answer_every_sample_has_one(monkeypatch):
    answers = threading.Semaphore(0)
    monkeypatch.setattr(sampler, "GPU_SECONDS", 0)
    monkeypatch.setattr(sampler.Gpus, "look", lambda *_: [answers.acquire(timeout=10)])
    taker = sampler.Sampler(600, 0, print)
    taker.close()
    assert taker._ask_gpus([]) is None
    for _ in range(3):
        answers.release()
        taker._answer.result(10)
        assert taker._ask_gpus([]) == [True]
    answers.release()


def test_an_older_spec_is_not_sampled(make_job, tmp_path):
    smi = NvidiaSmi(tmp_path, 1)
    start = make_job("pass").run(PATH=smi.path, CUDA_VISIBLE_DEVICES="0")
    assert start.events("start")[0]["gpus"] == ["NVIDIA A100-SXM4-80GB"]
    assert (start.events("sample"), len(smi.calls)) == ([], 1)


@pytest.mark.full
def test_a_hung_nvidia_smi_is_neither_repeated_nor_taken_for_the_script(make_job, tmp_path):
    smi = NvidiaSmi(tmp_path, 1)
    script = f"trap 'touch saved; exit 85' TERM\n{sys.executable} -c 'import time; time.sleep(600)' &\nwait"
    job = make_job(script, entry="run.sh", interpreter="shell", sample_seconds=0.1)
    start = job.start(PATH=smi.path, CUDA_VISIBLE_DEVICES="0")
    sample(start, lambda each: each["gpus"])

    smi.behave("hang")
    sample(start, lambda each: each["gpus"] is None)
    calls = smi.calls
    for _ in range(3):
        assert sample(start)["gpus"] is None
    assert smi.calls == calls

    assert start.stop(signal.SIGTERM).status == 75
    assert start.events("checkpoint")[0]["kind"] == "files"
    wait_for(lambda: is_gone(calls[-1][0]), "nvidia-smi to be killed", 5)


def test_each_node_is_sampled_into_the_one_journal(make_job, tmp_path):
    smi = NvidiaSmi(tmp_path, 1)
    smi.set(node="n2", utilisation=7)
    nodes = Nodes(make_job(WAITING, sample_seconds=0.1), PATH=smi.path, CUDA_VISIBLE_DEVICES="0")

    for name, utilisation in (("n1", 95), ("n2", 7)):
        (gpu,) = sample(nodes.first, lambda each, name=name: each["node"] == name and each["gpus"])["gpus"]
        assert (gpu["utilisation"], gpu["ours"]) == (utilisation, True)
    (nodes.first.working_folder / "go").touch()

    assert nodes.wait().result["journal_size"] == (nodes.first.folder / "journal-0.jsonl").stat().st_size
    assert nodes.statuses == [0, 0]


@pytest.mark.slow
@pytest.mark.full
def test_python_37_takes_samples(make_job, python37, tmp_path):
    smi = NvidiaSmi(tmp_path, 1)
    start = make_job(FORKING, python=python37, sample_seconds=0.1).start(PATH=smi.path, CUDA_VISIBLE_DEVICES="0")
    assert sample(start, lambda each: each["gpus"] and each["io_wait"] is not None)["gpus"][0]["ours"]
