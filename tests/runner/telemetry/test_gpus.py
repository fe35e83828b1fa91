"""Which GPUs and which processes are the job's, and what is unknown."""

import os
from unittest import mock

import pytest

from gpuportal.runner import family
from gpuportal.runner.telemetry import assignment
from gpuportal.runner.telemetry.gpus import Gpus
from gpuportal.runner.telemetry.smi import Client, Device, NoAnswer, Smi
from gpuportal.runner.telemetry.tenants import Tenants
from tests.nvidia_smi import NvidiaSmi
from tests.runner.harness import is_gone, wait_for

OURS, STRANGER, OTHER = 4190001, 4190002, 4190003


@pytest.fixture
def smi(tmp_path, monkeypatch):
    scripted = NvidiaSmi(tmp_path, 3)
    scripted.set(ours=OURS)
    monkeypatch.setenv("PATH", scripted.path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    return scripted


class Node:
    def __init__(self, *names):
        self._devices = [Device(index, f"GPU-{index}abc-def", name) for index, name in enumerate(names)]

    def devices(self, with_parts):
        return self._devices, True


@pytest.mark.parametrize(
    ("count", "variables", "machine", "expected"),
    [
        (3, {}, {}, [0, 1, 2]),
        (3, {"CUDA_VISIBLE_DEVICES": "2, 0"}, {}, [2, 0]),
        (3, {"CUDA_VISIBLE_DEVICES": "1,-1,2"}, {}, [1]),
        (3, {"CUDA_VISIBLE_DEVICES": "GPU-1abc-def,GPU-2ABC"}, {}, [1, 2]),
        (3, {"CUDA_VISIBLE_DEVICES": "MIG-GPU-1abc-def/7/0"}, {}, [1]),
        (3, {"CUDA_VISIBLE_DEVICES": ""}, {}, []),
        (1, {"CUDA_VISIBLE_DEVICES": "NoDevFiles", "SLURM_JOB_ID": "1"}, {}, []),
        (3, {"SLURM_JOB_ID": "1"}, {}, []),
        (3, {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "2"}, {}, [2]),
        (2, {"CUDA_VISIBLE_DEVICES": "1,3", "SLURM_JOB_ID": "1"}, {}, [0, 1]),
        (3, {"CUDA_VISIBLE_DEVICES": "0"}, {"assignedgpus": "GPU-2abc"}, [2]),
        (3, {}, {"assignedgpus": "CUDA1"}, [1]),
        (1, {"CUDA_VISIBLE_DEVICES": "10000"}, {"machine": "e1"}, []),
        (1, {}, {"machine": "e1"}, []),
    ],
)
def test_the_schedulers_word_picks_the_gpus(count, variables, machine, expected):
    given = assignment.find(Node(*["A100"] * count), variables, machine)
    assert [device.index for device in given.devices] == expected


def test_a_gpu_that_was_given_but_is_not_there_is_unknown():
    with pytest.raises(NoAnswer):
        assignment.find(Node(), {"CUDA_VISIBLE_DEVICES": "0"}, {})


def test_among_unlike_gpus_an_index_counts_only_in_the_order_of_the_bus(smi, monkeypatch):
    smi.set(ours=False)
    smi.set(0, name="Tesla T4, rev. 2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert Gpus().look([OURS]) is None
    smi.set(1, ours=OURS)
    assert [gpu["index"] for gpu in Gpus().look([OURS])] == [1]
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert [gpu["name"] for gpu in Gpus().look([OURS])] == ["Tesla T4, rev. 2"]


def test_a_mig_instance_is_not_charged_with_its_neighbours(smi, monkeypatch):
    smi.set(1, mig=["MIG-11-aa", "MIG-22-bb"], foreign=[{"pid": STRANGER, "name": "x", "memory_mb": 5}])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-22-bb")
    (gpu,) = Gpus().look([OURS])
    assert (gpu["uuid"], gpu["name"], gpu["ours"]) == ("MIG-22-bb", "NVIDIA A100-SXM4-80GB MIG 1g.10gb", True)
    assert gpu["foreign"] is gpu["memory_mb"] is gpu["utilisation"] is None


def test_excuses_and_rejected_fields_are_unknown_and_spoil_nothing_else(smi):
    smi.set(0, utilisation="[N/A]", memory_mb="[Not Supported]", throttle="[Unknown Error]")
    smi.set(2, throttle=["power", "brake", "applications"])
    smi.reject("clocks_throttle_reasons.active", "clocks.max.sm")
    keys = ("utilisation", "memory_mb", "throttle", "clock_mhz", "max_clock_mhz")
    assert [[gpu[key] for key in keys] for gpu in Gpus().look([OURS])] == [
        [None, None, None, 1410, None],
        [95, 30000, ["power", "hardware"], 1410, None],
    ]


def test_a_lost_gpu_does_not_hide_the_others(smi):
    smi.set(1, lost=True)
    gpus = Gpus()
    assert [gpu["utilisation"] for gpu in gpus.look([OURS])] == [95, 95]
    smi.set(2, lost=True)
    assert [(gpu["utilisation"], gpu["ours"]) for gpu in gpus.look([OURS])] == [(95, True), (None, None)]


def test_a_call_that_hangs_is_killed_and_is_no_process_of_the_script(smi):
    smi.behave("hang")
    errand = family.start_errand(["nvidia-smi", "-L"])
    assert errand.pid not in [process.pid for process in family.descendants()]
    with pytest.raises(NoAnswer):
        Smi(60).devices(False)
    errand.kill()
    errand.communicate()

    with pytest.raises(NoAnswer):
        Smi(0.3).devices(False)
    wait_for(lambda: not family.has_errand(), "nvidia-smi to die", 10)
    assert all(is_gone(pid) for pid, _ in smi.calls)


def test_a_list_of_processes_that_hangs_costs_no_reading_and_is_seldom_tried_again(smi, monkeypatch):
    clients = mock.Mock(side_effect=NoAnswer)
    monkeypatch.setattr(Smi, "clients", clients)
    gpus = Gpus()
    for memory_mb in (100, 200):
        smi.set(memory_mb=memory_mb)
        seen = [(gpu["memory_mb"], gpu["ours"], gpu["foreign"]) for gpu in gpus.look([OURS])]
        assert seen == [(memory_mb, None, None)] * 2
    assert clients.call_count == 1


def told(listings, contained=False, memory_mb=2000):
    tenants = Tenants(contained)
    answers = [[Client("GPU-0", pid, 1000, name) for pid, name in listing.items()] for listing in listings]
    tenants.look(lambda: answers.pop(0) if len(answers) > 1 else answers[0], [OURS])
    ours, foreign = tenants.on("GPU-0", memory_mb)
    return ours, foreign and [process["pid"] for process in foreign]


def test_only_a_process_that_is_certainly_not_ours_is_foreign():
    both = {OURS: "python", STRANGER: "python"}
    assert told([both]) == (True, [STRANGER])
    assert told([{STRANGER: "python"}]) == (False, [STRANGER])
    assert told([both, {OURS: "python"}]) == (True, None)  # it may have been a child that has just ended
    assert told([{os.getpid(): "python"}]) == (True, [])
    assert told([{STRANGER: "/usr/bin/nvidia-cuda-mps-server"}]) == (None, None)
    assert told([{}], memory_mb=3) == (False, [])
    assert told([{}]) == (None, None)
    assert len(told([dict.fromkeys(range(OTHER, OTHER + 20), "x")])[1]) == 8


def test_in_a_container_ids_count_only_if_ours_is_among_them():
    assert told([{STRANGER: None, OTHER: None}], contained=True) == (None, None)
    assert told([{OURS: "python", STRANGER: None}], contained=True) == (True, [STRANGER])
    assert told([{OURS: "python"}], contained=True, memory_mb=1400) == (True, [])
    assert told([{OURS: "python"}], contained=True, memory_mb=9000) == (True, None)
