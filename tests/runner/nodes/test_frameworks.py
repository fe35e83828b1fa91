"""Real launchers and frameworks span two nodes, and resume there."""

from pathlib import Path

import pytest

from tests.runner.harness import HELD
from tests.runner.nodes.starts import Nodes, results
from tests.runner.trainers import runs
from tests.runner.trainers.runs import levels, resumed

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(900)]
SCRIPTS = Path(__file__).parent / "scripts"
MATRIX = Path(__file__).parents[2] / "matrix/scripts"
DDP = {name: MATRIX / name for name in ("torch_ddp.py", "common.py", "checksums.py", "synthetic.py")}
SHOW_RANK = "import os\nos.write(1, 'RESULT {RANK} {WORLD_SIZE} {SLURM_NODEID}\\n'.format(**os.environ).encode())"


def shell_job(make_job, line, files):
    return make_job(line, entry="run.sh", interpreter="shell", files=files)


def evict_at(job, text, times, checkpoint):
    nodes = Nodes(job, hold_at=(text, times))
    nodes.first.wait_for_log(HELD)
    nodes.first.wait_until(lambda: checkpoint in nodes.first.positions("checkpoint"), "the checkpoint")
    return nodes.evict()


def warn_at(job, place, everything=False):
    nodes = Nodes(job, WAIT_AT=place)
    nodes.first.wait_until(lambda: "[n2] [waiting]" in nodes.first.log, "the batch")
    return nodes.evict(everything)


def lightning_job(make_job, options):
    source = (runs.SCRIPTS / "lightning_fits.py").read_text().replace("devices=2", options)
    return runs.job_of(make_job, source, "ddp")


@pytest.mark.parametrize("launcher", ["torchrun --standalone --nproc_per_node=1", "python"])
def test_a_ddp_loop_resumes_exactly(make_job, launcher):
    job, whole = (shell_job(make_job, f"{launcher} torch_ddp.py --epochs 5", DDP) for _ in "ab")

    first = evict_at(job, "loss", 3, checkpoint=2)
    last = Nodes(job).wait()

    assert last.positions("resumed") == [2], first.story + last.story
    assert (last.notices, levels(last)) == ([], ["exact"])
    assert last.model_files()["losses.txt"] == (expected := Nodes(whole).wait()).model_files()["losses.txt"]
    assert last.log.splitlines()[-4:] == expected.log.splitlines()[-4:]


def test_four_ranks_resume_and_are_declared_inexact(make_job):
    job = shell_job(make_job, "torchrun --nproc_per_node=2 torch_ddp.py --epochs 4", DDP)

    first = evict_at(job, "loss", 3, checkpoint=2)
    last = Nodes(job).wait()

    assert (last.status, last.positions("resumed"), levels(last)) == (0, [2], ["inexact"]), first.story + last.story
    assert len(list((job.folder / "checkpoints" / job.checkpoints()[-1]).glob("rank-*"))) == 4


@pytest.mark.parametrize(
    "launcher",
    [
        "torchrun --nnodes $SLURM_NNODES --nproc_per_node 2 --rdzv_backend c10d --rdzv_endpoint $MASTER_ADDR",
        "accelerate launch --multi_gpu --num_processes 2",
    ],
)
def test_launchers_number_the_ranks_by_node(make_job, launcher):
    start = Nodes(shell_job(make_job, f"{launcher} show.py", {"show.py": SHOW_RANK})).wait()

    assert results(start.log) == ["RESULT 0 4 0", "RESULT 1 4 0", "RESULT 2 4 1", "RESULT 3 4 1"], start.story


def test_a_torchrun_for_other_nodes_fails_at_once(make_job):
    start = Nodes(shell_job(make_job, "torchrun --nnodes 3 show.py", {"show.py": SHOW_RANK})).wait()

    assert "told to use 3 nodes, and the job has 2" in start.result["error"]


def test_lightning_resumes_exactly_in_mid_epoch(make_job):
    job, whole = (lightning_job(make_job, "num_nodes=2, devices=1") for _ in "ab")

    first = warn_at(job, "ddp 1.2", everything=True)
    last = Nodes(job).wait()

    assert resumed(last) == [(1, 3)], first.story + last.story
    assert (last.notices, levels(last)) == ([], ["exact"])
    assert results(last.log) == results(Nodes(whole).wait().log) != []


def test_lightning_starts_two_ranks_on_each_node(make_job):
    job = lightning_job(make_job, "num_nodes=2, devices=2")

    first = warn_at(job, "ddp 1.0")
    last = Nodes(job).wait()

    assert (last.status, resumed(last), levels(last)) == (0, [(1, 1)], ["inexact"]), first.story + last.story
    assert "Starting with 4 processes" in last.log


def test_lightning_starts_its_ranks_in_slurms_one_task(make_job):
    step = dict.fromkeys(("SLURM_NTASKS", "SLURM_NNODES"), "1") | dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID"), "0")

    start = lightning_job(make_job, "devices=2").run(**step, SLURM_NODEID="0", GLOO_SOCKET_IFNAME="lo")

    assert (start.status, levels(start)) == (0, ["exact"]), start.story
    assert "Starting with 2 processes" in start.log


def test_lightning_for_one_node_fails_on_two(make_job):
    start = Nodes(lightning_job(make_job, "devices=1")).wait()

    assert "num_nodes=1, and the job has 2 nodes" in start.result["error"]


def test_trainer_resumes_exactly_in_mid_epoch(make_job):
    files = {**runs.SHARED, "train.py": runs.SCRIPTS / "trainer_runs.py"}
    job, whole = (shell_job(make_job, "torchrun train.py ddp", files) for _ in "ab")

    first = warn_at(job, "ddp 8")
    last = Nodes(job).wait()

    assert resumed(last) == [(1, 3)], first.story + last.story
    assert (last.notices, levels(last)) == ([], ["exact"])
    assert results(last.log) == results(Nodes(whole).wait().log) != []


def test_keras_resumes_on_all_workers_and_is_declared_inexact(make_job):
    job, whole = (make_job(SCRIPTS / "workers.py") for _ in "ab")

    first = evict_at(job, "Epoch", 3, checkpoint=2)
    last = Nodes(job).wait()

    assert (last.positions("resumed"), levels(last)) == ([2], ["inexact"]), first.story + last.story
    assert any(name.startswith("model.") for name in last.model_files())
    assert "Epoch 2/5" not in last.log
    assert results(last.log) == results(Nodes(whole).wait().log) != []


def test_a_gradient_tape_loop_resumes_on_all_workers(make_job):
    job, whole = (make_job(SCRIPTS / "tape_workers.py") for _ in "ab")

    first = evict_at(job, "epoch", 3, checkpoint=2)
    last = Nodes(job).wait()

    assert (last.positions("resumed"), last.notices) == ([2], []), first.story + last.story
    assert results(last.log) == results(Nodes(whole).wait().log) != []
