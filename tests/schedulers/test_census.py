"""Each GPU is counted once. The output is the practice clusters' own, edited where another site would differ."""

import os
import subprocess
from pathlib import Path

import classad2
import pytest

from clusters import presets
from gpuportal.schedulers.census import Counts, OwnJob
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.htcondor import counting as htcondor
from gpuportal.schedulers.slurm import counting as slurm
from gpuportal.schedulers.values import PoolQuery

CAPTURED = Path(__file__).parent / "captured"
SLOTS = (CAPTURED / "condor_status-backfill.txt").read_text()
QUEUE = (CAPTURED / "condor_q-census.txt").read_text()
POOLS = [PoolQuery("gpulab"), PoolQuery("fill"), PoolQuery("all")]
PARTITIONS = [PoolQuery("normal", partition="normal"), PoolQuery("preempt", partition="preempt")]


def slot(name, state="Unclaimed", **given):
    ad = {"name": name, "machine": name.rpartition("@")[2], "state": state, **given}
    return "\t".join([*(str(ad.get(column, "undefined")) for column in htcondor._COLUMNS), "true"])


def of_slots(*slots):
    return htcondor.parse("\n".join(slots), "", [PoolQuery("all")], ()).whole


def node(name="n1", state="mixed", gres="gpu:a100:4", used="gpu:a100:0", partitions=("normal*", "preempt")):
    return "".join(f"{name}|{partition}|{state}|{gres}|{used}|up\n" for partition in partitions)


def job(partition="normal", nodes="n1", per_node="N/A", per_job="N/A", per_task="N/A", allocated="cpu=1", **rest):
    state, name, reason = rest.get("state", "RUNNING"), rest.get("name", "wrap"), rest.get("reason", "None")
    return f"{state}|{partition}|{nodes}|2|{allocated}|{per_job}|{per_node}|{per_task}|{reason}|{name}\n"


@pytest.fixture
def of_nodes(tmp_path):
    """The jobs pass through the real command, with a stand-in for squeue."""
    (tmp_path / "squeue").write_text("#!/bin/sh\ncat\n")
    (tmp_path / "squeue").chmod(0o700)

    def count(nodes, jobs="", own=(), privacy="PrivateData = none"):
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        listed = subprocess.check_output(slurm.JOBS_COMMAND, shell=True, input=jobs, text=True, env=environment)
        assert "wrap" not in listed
        return slurm.parse(nodes, listed, privacy, PARTITIONS, own)

    return count


def test_a_backfill_slot_adds_no_gpus_and_one_in_use_counts_in_one_pool():
    census = htcondor.parse(SLOTS, QUEUE, POOLS, [OwnJob("ab")])

    assert census.whole.counts == Counts(portal=2, others=1, free=4, offline=1)
    assert {name: (tally.counts, tally.queued) for name, tally in census.pools.items()} == {
        "gpulab": (Counts(portal=2, free=2), 3),
        "fill": (Counts(others=1, elsewhere=2, free=4, offline=1), 0),
        "all": (Counts(elsewhere=3, free=4, offline=1), 3),
    }
    assert census.whole.queued == 3
    assert census.whole.models["Pretend H100"] == Counts(free=1, offline=1)
    assert census.whole.models["Pretend 2080 Ti"] == Counts(others=1)


def test_another_portals_job_is_not_this_ones_and_an_unread_queue_is_not_empty():
    assert htcondor.parse(SLOTS, QUEUE, POOLS, [OwnJob("cd")]).whole.counts.portal == 0
    assert htcondor.parse(SLOTS, None, POOLS, ()).whole.queued is None


def test_a_gpu_that_both_kinds_of_slot_claim_counts_for_the_primary():
    both = SLOTS.replace("\tGPU-aaaa0007\tPretend 2080 Ti\tPretend 2080 Ti\tpractice", "\tGPU-aaaa0000\t\t\tpractice")

    assert htcondor.parse(both, QUEUE, POOLS, [OwnJob("ab")]).whole.counts == Counts(portal=2, free=5, offline=1)


def test_gpus_given_out_are_in_use_though_their_dynamic_slot_is_not_listed():
    without = "\n".join(line for line in SLOTS.splitlines() if not line.startswith("slot1_1"))

    assert htcondor.parse(without, "", POOLS, ()).pools["gpulab"].counts == Counts(others=2, free=2)


@pytest.mark.parametrize(
    ("closed", "expected"),
    [
        ({}, Counts(others=1, free=1)),
        ({"state": "Drained"}, Counts(others=1, offline=1)),
        ({"state": "Owner"}, Counts(others=1, offline=1)),
        ({"draining": "true"}, Counts(others=1, offline=1)),
        ({"gone": "true"}, Counts(offline=2)),
    ],
)
def test_a_machine_that_takes_no_jobs_has_no_free_gpus(closed, expected):
    whole = {"partitionable": "true", "total": 2, "left": 1, "assigned": "GPU-a,GPU-b", "available": "GPU-b"}
    part = {"dynamic": "true", "left": 1, "assigned": "GPU-a", "gone": closed.get("gone")}

    assert of_slots(slot("slot1@m", **whole | closed), slot("slot1_1@m", "Claimed", **part)).counts == expected


def test_gpus_without_ids_are_counted_by_number():
    slots = [
        slot("slot1@a", partitionable="true", total="4.0", left=1),
        slot("slot1_1@a", "Claimed", dynamic="true", left=2),
        slot("backfill2@a", partitionable="true", backfill="true", total=4, left=1),
        slot("slot1@b", "Claimed", left=2),
        slot("slot2@b", left=1),
    ]

    assert of_slots(*slots).counts == Counts(others=5, free=2)


def test_glide_ins_share_a_gpu_only_by_its_uuid_and_each_mig_instance_is_one():
    slots = [slot(f"slot1@glidein_{n}@m", left=1, assigned=each) for n, each in enumerate(["CUDA0", "GPU-a"] * 2)]
    sliced = {"assigned": "MIG-a,MIG-b", "available": "MIG-a,MIG-b", "models": "MIG 1g.10gb|MIG 3g.40gb"}

    assert of_slots(*slots, slot("slot1@x", partitionable="true", total=2, left=2, **sliced)).models == {
        "": Counts(free=3),
        "MIG 1g.10gb": Counts(free=1),
        "MIG 3g.40gb": Counts(free=1),
    }


def test_a_line_that_is_no_slot_is_not_counted_as_nothing():
    with pytest.raises(Unreachable, match="not a slot: Error"):
        of_slots("Error: communication error")


@pytest.mark.parametrize(
    ("ad", "pools"),
    [
        ('Name = "slot2@gpu4000"; PrioritizedProjects = ""', ["gpulab"]),
        ('Name = "slot1_3@gpulab2000"', ["gpulab"]),
        ('Name = "slot2@labgpu4000"; PrioritizedProjects = "Some_Lab"', []),
        ('Name = "backfill2_1@labgpu4000"; PrioritizedProjects = "Some_Lab"', ["backfill"]),
        ('Name = "slot3@labgpu4000"; BackfillSlot = true', ["backfill"]),
    ],
)
def test_chtcs_pools_share_no_slot(ad, pools):
    constraints = {pool["name"]: classad2.ExprTree(pool["constraint"]) for pool in presets.every()["chtc"].pools}

    assert [name for name, tree in constraints.items() if tree.eval(classad2.ClassAd(f"[{ad}]")) is True] == pools


def test_a_node_in_two_partitions_counts_once(of_nodes):
    nodes = node(used="gpu:a100:4(IDX:0-3)") + node("n2", used="gpu:a100:1(IDX:0)")
    jobs = job(per_node="gres:gpu:2", name="gpuportal-ab") + job("preempt", "n[1-2]", per_job="gres/gpu:3")

    census = of_nodes(nodes, jobs, [OwnJob("ab")])

    assert census.whole.counts == Counts(portal=2, others=3, free=3)
    assert census.pools["normal"].counts == Counts(portal=2, elsewhere=3, free=3)
    assert census.pools["preempt"].counts == Counts(others=3, elsewhere=2, free=3)


@pytest.mark.parametrize(
    "jobs",
    [
        job("preempt", per_task="gres:gpu:1"),
        job("preempt", allocated="cpu=2,gres/gpu=2,gres/gpu:a100=2", per_node="gres/gpu:1"),
        job("preempt", per_node="gres:gpu:a100:1") * 2,
        job("preempt", per_node="gres:gpu:1"),  # it has the whole node
    ],
)
def test_a_jobs_gpus_count_in_its_partition_however_it_asked(of_nodes, jobs):
    assert of_nodes(node(used="gpu:a100:2"), jobs).pools["preempt"].counts == Counts(others=2, free=2)


def test_types_and_mig_instances_on_one_node_are_told_apart(of_nodes):
    nodes = node(gres="gpu:a100:2(S:0),gpu:1g.10gb:7(S:1),tmp:1T", used="gpu:a100:1(IDX:0),gpu:1g.10gb:2(IDX:2,4)")
    jobs = job(per_node="gres:gpu:1", name="gpuportal-ab") + job(per_node="gres:gpu:1g.10gb:2")

    assert of_nodes(nodes, jobs, [OwnJob("ab")]).whole.models == {
        "1g.10gb": Counts(others=2, free=5),
        "a100": Counts(portal=1, free=1),
    }


@pytest.mark.parametrize(
    ("shards", "gpus"),
    [
        ("shard:a100:2(IDX:0-1)", 2),
        ("shard:a100:0(IDX:N/A)", 0),
        ("shard:a100:3(2/8,0/8,1/8,0/8)", 2),
        ("shard:(null):0(0/8,0/8,0/8,0/8)", 0),
        ("shard:9", 2),
    ],
)
def test_shards_add_no_gpus_and_a_gpu_with_one_taken_is_in_use(of_nodes, shards, gpus):
    nodes = node(gres="gpu:a100:4,shard:a100:32", used=f"gpu:a100:0(IDX:N/A),{shards}")

    counts = of_nodes(nodes, job("preempt", per_node="gres:shard:3")).pools["preempt"].counts

    assert counts == Counts(others=gpus, free=4 - gpus)


def test_nodes_and_partitions_that_take_no_jobs_have_no_free_gpus(of_nodes):
    states = ("idle", "idle~", "idle*", "drained", "down*", "maint", "reserved", "inval")
    nodes = "".join(node(state, state, "gpu:1", "gpu:0") for state in states) + node("d", "draining", "gpu:2", "gpu:1")

    census = of_nodes(nodes.replace("preempt|idle|gpu:1|gpu:0|up", "preempt|idle|gpu:1|gpu:0|down"))

    assert census.whole.counts == Counts(others=1, free=2, offline=7)
    assert census.pools["preempt"].counts == Counts(elsewhere=1, free=1, offline=8)


def test_the_queue_is_the_jobs_that_wait_for_gpus(of_nodes):
    waits = {"state": "PENDING", "nodes": "", "per_node": "gres:gpu:1"}
    jobs = job("normal,preempt", **waits) * 3 + job("preempt", **waits, reason="Resources", name="a|b")
    jobs += job(**waits, reason="JobHeldUser") + job(**waits, reason="Dependency") + job(state="PENDING")

    census = of_nodes(node(), jobs)

    assert [tally.queued for tally in (census.whole, *census.pools.values())] == [4, 3, 4]


def test_where_jobs_are_private_the_queue_is_unknown_and_the_portal_knows_its_own(of_nodes):
    own = [OwnJob("ab", "n1", 2, "preempt"), OwnJob("cd")]

    census = of_nodes(node(used="gpu:a100:3"), "", own, "PrivateData = accounts,jobs")

    assert (census.whole.counts, census.whole.queued) == (Counts(portal=2, others=1, free=1), None)
    assert census.pools["preempt"].counts.portal == 2


@pytest.mark.slow
@pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)
def test_a_real_queue_is_counted_and_one_that_fails_is_not_empty(site):
    pools = [PoolQuery("first", "false", "normal", {"+Never": True}), PoolQuery("second", "", "preempt", {"+A": "b"})]
    request = site.stage(flags={"+A": "b"}, partitions=("preempt",), minutes=100_000)
    site.submit(request)

    census = site.scheduler.census(pools)

    assert [tally.queued for tally in census.pools.values()] == [0, 1]
    assert census.whole.counts.gpus == {"htcondor": 8, "slurm": 4}[site.kind]
    with pytest.raises((Refused, Unreachable), match="did not list its queue"):
        site.with_setup("squeue() { return 1; }; condor_q() { return 1; }").census(pools, [OwnJob(request.token)])
