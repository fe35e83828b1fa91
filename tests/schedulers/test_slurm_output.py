"""The files in captured/ are from Slurm 22.05.8. Text that is written out here is made up."""

from pathlib import Path

import pytest

from gpuportal.schedulers.slurm import gpus, notes, states
from gpuportal.schedulers.values import Cause, Phase, PoolQuery, PoolUsage, Status


def captured(name):
    return (Path(__file__).parent / "captured" / name).read_text()


def test_the_queue():
    assert {job_id: status for (_, job_id), status in states.parse(captured("squeue.txt")).items()} == {
        "1": Status(Phase.ENDED, Cause.EXITED, exit_code=0, node="n1"),
        "2": Status(Phase.ENDED, Cause.EXITED, exit_code=70, node="n1"),
        "3": Status(Phase.ENDED, Cause.CANCELLED, "CANCELLED", node="n1"),
        "4": Status(Phase.ENDED, Cause.EXITED, exit_code=137, node="n2"),
        "5": Status(Phase.QUEUED, reason="BeginTime"),
        "6": Status(Phase.RUNNING, node="n2"),
        "7": Status(Phase.QUEUED, reason="PartitionTimeLimit"),
        "8": Status(Phase.HELD, Cause.OTHER, "JobHeldAdmin"),
        "9": Status(Phase.ENDED, Cause.EXITED, exit_code=1, node="n1"),
        "10": Status(Phase.RUNNING, node="n1"),
    }


@pytest.mark.parametrize(
    ("fields", "phase", "cause", "exit_code"),
    [
        ("FAILED|3:0", Phase.ENDED, Cause.EXITED, 3),
        ("FAILED|0:9", Phase.ENDED, Cause.EXITED, 137),
        ("FAILED|15", Phase.ENDED, Cause.EXITED, 143),
        ("FAILED|75:0", Phase.ENDED, Cause.EVICTED, 75),
        ("FAILED|76:0", Phase.ENDED, Cause.TIME, 76),
        ("CANCELLED by 1002|0:0", Phase.ENDED, Cause.CANCELLED, None),
        ("TIMEOUT|0", Phase.ENDED, Cause.TIME, None),
        ("OUT_OF_MEMORY|0:125", Phase.ENDED, Cause.MEMORY, None),
        ("NODE_FAIL|0", Phase.ENDED, Cause.EVICTED, None),
        ("PREEMPTED|0", Phase.ENDED, Cause.EVICTED, None),
        ("REQUEUE_HOLD|0", Phase.HELD, Cause.OTHER, None),
        ("COMPLETING|0", Phase.UNKNOWN, None, None),
        ("A_LATER_STATE|0", Phase.UNKNOWN, None, None),
    ],
)
def test_states_and_exit_codes(fields, phase, cause, exit_code):
    status = states.parse(f"7|{fields}|n1|gpuportal-ab\n")["ab", "7"]

    assert (status.phase, status.cause, status.exit_code) == (phase, cause, exit_code)


@pytest.mark.parametrize(
    ("line", "phase"),
    [
        ("7|PENDING|0||0|gpuportal-ab|launch failed requeued held", Phase.HELD),
        ("7|FAILED|0:53|n1|0|gpuportal-ab|JobLaunchFailure", Phase.ENDED),
    ],
)
def test_a_failed_launch_is_a_fault(line, phase):
    status = states.parse(line)["ab", "7"]

    assert (status.phase, status.cause, status.requeues) == (phase, Cause.FAULT, False)


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ("", None),
        ("silent 20\n0 began 0\n", None),
        ("silent 300\n0 began 0\n", Cause.EVICTED),
        ("silent 1\n0 began 0\n0 time 76\n0 requeued 0\n", Cause.CANCELLED),
        ("silent 1\n0 began 0\n1 began 0\n1 time 76\n0 exited 0\n", Cause.TIME),
        ("withdrawn\nsilent 1\n0 evicted 75\n", Cause.CANCELLED),
        ("withdrawn\n", Cause.CANCELLED),
        ("silent 1\n0 nonsense 0\n", None),
    ],
)
def test_the_note_of_the_latest_run_counts(note, cause):
    status = notes.parse(note)

    assert (status and status.cause) is cause


def test_the_accounts_other_jobs_are_passed_over():
    text = "1|RUNNING|0|n1|my|odd\nname|None\n2_[1-9]|PENDING|0||gpuportal-ab|None\n3|RUNNING|0|n1|gpuportal-abx|None\n"

    assert states.parse(text) == {}


@pytest.mark.parametrize(
    ("receipt", "job_id"), [("3\n", "3"), ("sbatch: error: spank 12\n3;arc\n", "3"), ("sbatch: error: 404\n", None)]
)
def test_an_id_is_read_among_warnings(receipt, job_id):
    assert states.parse_id(receipt) == job_id


@pytest.mark.parametrize(
    ("gres", "count"),
    {
        **{"gpu:8": 8, "gpu:a100:1(S:0-1)": 1, "gpu:a100:3(IDX:0,2-3)": 3, "gpu:1g.10gb:7": 7, "gpu:(null):4": 4},
        **{"gpu:a100:2(S:0),gpu:t4:1,shard:a100:8": 3, "gpu:2080:4": 4, "gres:gpu:2": 2, "gres/gpu:a100": 1},
        **{"cpu=4,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=80": 2, "shard:a100:1": 0, "(null)": 0, "N/A": 0},
    }.items(),
)
def test_gpus_are_counted_in_every_spelling(gres, count):
    assert gpus.count(gres) == count


def test_partitions_that_share_nodes_share_no_gpu_in_use():
    pools = [PoolQuery("a", partition="normal"), PoolQuery("b", partition="preempt"), PoolQuery("everything")]

    assert gpus.usage(captured("sinfo.txt"), captured("squeue-gpus.txt"), pools) == [
        PoolUsage("a", 4, in_use=1, free=1),
        PoolUsage("b", 4, in_use=2, free=1),
        PoolUsage("everything", 4, in_use=0, free=1),
    ]


def test_a_node_that_cannot_take_jobs_has_no_free_gpus():
    nodes = "".join(f"{state}|gpu|{state}|gpu:2|gpu:0\n" for state in ("idle", "idle~", "idle*", "drained", "down"))

    assert gpus.usage(nodes, "", [PoolQuery("gpu")]) == [PoolUsage("gpu", 10, in_use=0, free=4)]
