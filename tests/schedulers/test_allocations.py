"""When jobs held their nodes. tests/stack/test_hours.py holds these against the real schedulers' records."""

import shutil
from pathlib import Path

from gpuportal.schedulers.htcondor.scheduler import HTCondor
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.slurm import allocations
from gpuportal.schedulers.values import Allocation, Handle

CAPTURED = Path(__file__).parent / "captured"


def test_htcondors_event_log_gives_each_stay_on_a_slot(tmp_path):
    logs = {"2": "thrown-back", "10": "removed", "14": "exited"}
    for job_id, name in logs.items():
        (tmp_path / f"submits/a{job_id}").mkdir(parents=True)
        shutil.copy(CAPTURED / f"events-{name}.txt", tmp_path / f"submits/a{job_id}/events.log")
    handles = [Handle(f"a{job_id}", str(tmp_path), job_id) for job_id in (*logs, "99")]

    found = HTCondor(LocalTransport()).allocations(handles)

    lengths = {token: [each.ended - each.began for each in stays] for token, stays in found.items()}
    assert lengths == {"a2": [1] * 5, "a10": [14], "a14": [2], "a99": []}
    assert found["a2"][0].node == "localhost"


def test_slurms_own_list_counts_and_the_notes_fill_its_gaps():
    notes = "0 began 100 gpu n1\n0 ended 151\n0 ended 150\n0 ended 0\n0 ended\n1 began 201 gpu n[1-2]\n1 ended 259\n"
    noted = allocations.parse_noted(f"{notes}2 began 300 gpu n2\n2 ended 340\n3 ended 400\n")
    listed = allocations.parse_listed(
        "7|gpuportal-ab|200|260|gpu|n[1-2]\n7|gpuportal-ab|300|Unknown|gpu|n2\n"
        "8|gpuportal-cd|500|500|gpu|None assigned\n9|gpuportal-ef|500|500|gpu|\n"
    )
    assert list(listed) == [("ab", "7")]
    assert allocations.merge(listed["ab", "7"], noted) == [
        Allocation(100, 150, "n1", "gpu"),
        Allocation(200, 260, "n[1-2]", "gpu"),
        Allocation(300, 340, "n2", "gpu"),
    ]
