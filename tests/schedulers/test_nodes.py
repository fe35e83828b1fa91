"""Several nodes and several GPUs on the real schedulers."""

import json
from pathlib import Path

import pytest

from gpuportal.schedulers import launcher
from gpuportal.schedulers.values import Phase
from tests.runner.nodes.starts import results

pytestmark = pytest.mark.slow
on_slurm = pytest.mark.parametrize("site", ["slurm-ssh"], indirect=True)
SUMMING = (Path(__file__).parents[1] / "runner/nodes/scripts/summing.py").read_text()
# What an uninterrupted run of it prints.
SUMS = ["RESULT 0 4.241126940052 2.793139306958", "RESULT 1 4.241126940052 2.496076712858"]


def stand_still(site):
    spec = {"nodes": 2, "arguments": ["0001"], "checkpoint_epochs": 1}
    handle = site.submit(site.stage(SUMMING, spec, nodes=2, setup="echo $$ > runner-$SLURM_PROCID"))
    for rank in (0, 1):
        site.wait_for_log(handle, 1, f"rank {rank} epoch 3")
    return handle


@on_slurm
@pytest.mark.parametrize("hard", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_job_on_two_nodes_resumes(site, wait_for, hard):
    handle = stand_still(site)
    wait_for(lambda: "000003-0001" in site.names(handle, "checkpoints"))

    site.scheduler.interrupt(handle, hard=hard)

    assert site.wait(handle, Phase.ENDED, seconds=120).exit_code == 0
    log = site.text(handle, "starts/0002/log-0.txt")
    assert results(log) == SUMS
    assert "[n2] rank 1 epoch 3" in log
    assert "epoch 2" not in log
    assert [name for name in site.names(handle, "starts/0002") if name.endswith(".txt")] == ["log-0.txt", "node-1.txt"]


@on_slurm
@pytest.mark.full
def test_a_node_whose_runner_dies_has_the_job_requeued(site, wait_for):
    handle = stand_still(site)
    wait_for(lambda: "000003-0001" in site.names(handle, "checkpoints"))

    site.sh(f"kill -KILL $(cat {handle.folder}/runner-1)")

    wait_for(lambda: "interrupted" in site.events(handle, 1))
    assert site.wait(handle, Phase.ENDED, seconds=120).exit_code == 0
    assert results(site.text(handle, "starts/0002/log-0.txt")) == SUMS


@on_slurm
@pytest.mark.full
def test_a_pause_ends_both_nodes_without_a_result(site):
    handle = stand_still(site)

    site.withdraw(handle)

    assert site.events(handle, 1)[-1] == "interrupted"
    assert (site.names(handle, "starts"), site.names(handle, "work")) == (["0001"], ["0001"])


@on_slurm
@pytest.mark.full
def test_an_error_on_the_second_node_fails_the_job(site):
    script = "import os, time\nassert os.environ['NODE_RANK'] == '0', 'no such shard'\ntime.sleep(600)"

    handle = site.submit(site.stage(script, {"nodes": 2}, nodes=2))

    assert site.wait(handle, Phase.ENDED).exit_code == 1
    assert json.loads(site.text(handle, "starts/0001/result.json"))["exit_code"] == 1
    assert site.text(handle, "starts/0001/log-0.txt").endswith("\nAssertionError: no such shard\n")


@on_slurm
@pytest.mark.full
def test_a_setup_that_fails_on_one_node_ends_the_job(site):
    handle = site.submit(site.stage("", {"nodes": 2}, nodes=2, setup='test "$SLURM_NODEID" = 0'))

    assert site.wait(handle, Phase.ENDED, seconds=90).exit_code == launcher.BROKEN
    assert "the environment's setup failed" in site.text(handle, launcher.LOG)


@pytest.mark.full
@pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)
def test_a_job_sees_all_its_gpus_on_a_node(site):
    handle = site.submit(site.stage("import os\nprint(os.environ['CUDA_VISIBLE_DEVICES'])", gpus=2))

    assert site.wait(handle, Phase.ENDED).exit_code == 0
    assert len(set(site.text(handle, "starts/0001/log-0.txt").strip().split(","))) == 2
