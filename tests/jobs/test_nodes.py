"""Asking for several nodes."""

import pytest

from tests.people import upload

SLURM = {"cluster": "practice-slurm", "nodes": 2}


def test_htcondor_and_too_few_nodes_refuse(alice):
    assert "runs HTCondor, where a job gets one node" in str(alice.refusal(nodes=2))
    assert "has 2 nodes, and this asks for 3" in str(alice.refusal(**SLURM | {"nodes": 3}))


def test_slurm_is_asked_for_one_task_on_each_node(alice):
    lines = alice.send("jobs/preview", **SLURM, gpus=2).json()["submit_file"].splitlines()

    assert {f"#SBATCH --{option}" for option in ("nodes=2", "ntasks=2", "ntasks-per-node=1", "gres=gpu:2")} <= {*lines}


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("train.py", "print('hello')", "each of the 2 nodes would do the same work"),
        ("run.sh", "srun torchrun train.py", "srun in it would start the work again"),
        ("train.py", "import torch.distributed", None),
        ("run.sh", "# without srun now\ntorchrun train.py", None),
    ],
)
def test_code_that_would_repeat_itself_is_warned_of(alice, name, content, warning):
    warnings = alice.send("jobs/preview", **SLURM, script=upload(name, content)).json()["warnings"]

    assert [warning in text for text in warnings if "2 nodes" in text] == [True] * bool(warning)


def test_a_slurm_script_gives_its_nodes(alice):
    file = upload("job.sbatch", "#!/bin/bash\r\n#SBATCH -N 2\r\n#SBATCH --gpus=4 --ntasks=4 -c 3\r\n")

    answer = alice.api.post("/api/v1/jobs/import", {"file": file}).json()

    assert ([answer["fields"][name] for name in ("nodes", "gpus", "cpus")], answer["ignored"]) == ([2, 2, 6], [])
