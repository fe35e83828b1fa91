"""Surveys of captured output: the practice clusters' own, edited where another site would differ."""

import contextlib
import functools
import os
from dataclasses import replace
from pathlib import Path

import pytest

from gpuportal.schedulers import prospects
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.htcondor import setbacks
from gpuportal.schedulers.htcondor import survey as htcondor
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.prospects import Reach, Setback
from gpuportal.schedulers.site_options import SiteOptions
from gpuportal.schedulers.slurm import hostlists, limits
from gpuportal.schedulers.slurm import survey as slurm
from gpuportal.schedulers.values import Handle, Request


def captured(name):
    return (Path(__file__).parent / "captured" / name).read_text()


# One of gpulab's four GPUs is taken, and this job waits for all of them.
JOB, SLOTS = captured("condor_q-long.txt"), captured("condor_status-long.txt")
SITE = SiteOptions(gpu_model="A100", requirements="Memory>1 || HasX")
ASKED, HANDLE = Request("ab", "f", 4, 1, 2048, 100, None, {"+WantGPULab": True}, site=SITE), Handle("ab", "f", "3")
GPULAB = htcondor.ads(SLOTS)[0]


@pytest.fixture
def pool():
    with contextlib.ExitStack() as stack:

        def pool(slots=SLOTS, job=JOB):
            survey = stack.enter_context(contextlib.closing(htcondor.PoolSurvey({HANDLE: ASKED}, job, slots, {})))
            return survey, functools.partial(survey.machines, HANDLE)

        yield pool


def test_slots_are_matched_both_whole_and_as_they_are(pool):
    survey, match = pool()
    assert survey.is_whole
    assert prospects.reach(match, ASKED) == Reach(4, 0, 3, ("gpus",))
    assert prospects.smaller(match, ASKED) == {"gpus": 3}
    both = replace(ASKED, gpus=1, flags={"+WantGPULab": True, "+is_resumable": True})
    assert prospects.reach(match, both) == Reach(4, 3)
    assert prospects.reach(match, replace(both, site=SiteOptions())) == Reach(6, 5)
    assert prospects.reach(match, replace(both, flags={})) == Reach()
    assert prospects.fitted(match, replace(ASKED, cpus=17, memory_mb=10**6)) == {"cpus": 16, "memory_mb": 32768}


def test_a_clause_that_nothing_meets_is_named_and_can_be_dropped(pool):
    survey, match = pool(SLOTS, JOB.replace("Memory > 1 || HasX", "(Memory > 1 || HasX) && TARGET.HasY"))
    assert survey.unmet(HANDLE) == ["TARGET.HasY"]
    assert not match(replace(ASKED, site=SiteOptions()))  # the site added that clause, so it stays


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        (f"{GPULAB}\n{GPULAB.replace('slot1@', 'backfill1@')}", Reach(4, 3)),
        (f"{GPULAB}\n{GPULAB.replace('localhost', 'other')}", Reach(8, 6)),
        (GPULAB.replace('Capability = 8.0; DeviceName = "Pretend A100', 'DeviceName = "T4', 2), Reach(2, 1)),
        (
            GPULAB.replace("Start = ", "Was = ") + "Draining = true\nRequirements = false\n",
            Reach(4, closed={"down": 4}),
        ),
        (f'{GPULAB}PartitionableSlot = false\nState = "Claimed"\n', Reach(4, 0)),
        (f"{GPULAB}Start = TARGET.SubmitterUserPrio < 1000 && RequestGPUs == 1\n", Reach(4, 3)),
    ],
    ids=["shared GPUs", "two machines", "mixed GPUs", "draining", "static", "policy"],
)
def test_slots_of_other_sites(pool, slots, expected):
    assert prospects.reach(pool(slots)[1], replace(ASKED, gpus=1)) == expected


@pytest.mark.parametrize(
    "slots", [f"flocks\n\n{SLOTS}", SLOTS.replace("listed 4", "listed 9"), "listed 0\n", f'GLIDEIN_Site = "x"\n{SLOTS}']
)
def test_a_list_that_may_lack_machines_says_so(pool, slots):
    assert not pool(slots)[0].is_whole


def test_a_matchmaker_that_dies_is_a_failed_call(pool):
    _, match = pool(job=JOB.replace("\nRequirements = ", "\nOther = "))
    with pytest.raises(Unreachable):
        match(ASKED)


def test_a_huge_pool_is_trimmed_on_the_login_node_and_a_failure_is_no_empty_pool(tmp_path, monkeypatch):
    monkeypatch.setattr(htcondor, "MOST_BYTES", 20_000)
    ad = GPULAB.replace("Start = ", "Start = Policy\nNoise = 1\nPolicy = Deeper\nDeeper = ")
    (tmp_path / "ads").write_text(f"{ad}\n" * 100)
    with contextlib.closing(LocalTransport()) as transport:
        command = htcondor.slots_command([JOB], only_gpus=True)
        listed = transport.run(f"condor_status() {{ cat {tmp_path}/ads; }}\n{command}")
        assert transport.run(f"condor_status() {{ false; }}\n{command}").code != 0
    assert (listed.code, listed.text.split()[-2:]) == (0, ["listed", "100"])
    assert 15_000 < len(listed.text) < 20_100
    assert "Deeper = " in listed.text
    assert "Noise" not in listed.text


EVENTS = captured("events-thrown-back.txt")
AT = "(002.000.000) 2026-12-26 01:30:00"
EXECUTING = f"001 {AT} Job executing on host: <127.0.0.1:1>\n...\n"
MEASURED = f"006 {AT} Image size of job updated: 1\n...\n"
EVICTED = f"004 {AT} Job was evicted.\n\t(0) CPU times\n...\n"
EXCEPTION = f"007 {AT} Shadow exception!\n\tError from slot1@a.b: No such user\n\t0  -  Run Bytes Sent By Job\n...\n"
BAD_IMAGE = Setback(
    "Singularity test failed:FATAL: could not open image bad.sif: image format not recognized", ("localhost",)
)


@pytest.mark.parametrize(
    ("header", "events", "expected"),
    [
        ("1 2026-12-26 01:00:00", EVENTS, BAD_IMAGE),
        ("1 ", EVENTS + EXECUTING, BAD_IMAGE),
        ("90 ", EVENTS + EXECUTING, None),
        ("1 ", EVENTS + EXECUTING + MEASURED, None),
        ("1 2026-12-26 01:30:00", EVENTS + EXECUTING, None),  # a runner has begun since
        ("1 ", EXCEPTION * 3, Setback("No such user", ("a.b",))),
        ("1 ", EXCEPTION * 2, None),
        ("1 ", (EXECUTING + EVICTED) * 3, Setback("Job was evicted.")),
        ("1 ", (EXECUTING + EVICTED.replace(":30:", ":31:")) * 5, None),
        ("1 ", (EXECUTING + MEASURED + EXCEPTION) * 5, None),
    ],
)
def test_only_a_job_that_never_gets_going_is_thrown_back(header, events, expected):
    assert setbacks.parse(f"{header}\n{events}", "2") == expected
    assert setbacks.parse(f"{header}\n{events}", "3") is None


def test_a_log_without_setbacks_is_not_sent(tmp_path):
    handle, log = Handle("ab", str(tmp_path), "2"), tmp_path / "submits/ab/events.log"
    log.parent.mkdir(parents=True)
    (tmp_path / "starts").mkdir()
    os.utime(tmp_path / "starts", (0, 0))
    with contextlib.closing(LocalTransport()) as transport:
        log.write_text(EXECUTING + MEASURED + EVICTED)
        assert transport.run(setbacks.read(handle)).text == ""
        log.write_text(EVENTS)
        assert setbacks.parse(transport.run(setbacks.read(handle)).text, "2") == BAD_IMAGE


# Maintenance begins in 50 minutes. A job on n1 has one GPU and 30,000 MB.
PENDING, NODES, POLICY = map(captured, ("squeue-pending.txt", "sinfo-nodes.txt", "scontrol-policy.txt"))
SHORT = Request("aa", "f", 1, 1, 8192, 100, 10, partitions=("normal",))
FIRST = Handle("aa", "f", "5")


def cluster(pending=PENDING, nodes=NODES, policy=POLICY, ran=None):
    jobs = {Handle(token, "f", job_id): job for (token, job_id), job in slurm.parse_jobs(pending).items()}
    tables = {slurm.NODES_COMMAND: nodes, slurm.POLICY_COMMAND: policy}
    survey = slurm.ClusterSurvey(dict.fromkeys(jobs, SHORT), jobs, ran or {}, tables)
    return survey, functools.partial(survey.machines, FIRST)


def test_slurms_reasons_and_expected_starts():
    survey, _ = cluster(f"9|a|b|0|N/A|1:00|normal||||None\n{PENDING}")
    assert {token: (wait.reason, wait.start) for token, wait in survey.waits.items()} == {
        "aa": ("ReqNodeNotAvail, Reserved for maintenance", 1798255374),
        "bb": ("Resources", 1798249361),
        "cc": ("PartitionTimeLimit", None),
    }
    assert (survey.preempts("preempt"), survey.preempts("normal")) == (True, False)


@pytest.mark.parametrize(
    ("changes", "expected", "smaller"),
    [
        ({}, Reach(4, 2, 1, ("memory_mb",)), {}),
        ({"site": SiteOptions(exclude="n[2-9]")}, Reach(2, 0, 1, ("memory_mb",)), {"memory_mb": 2048}),
        ({"minutes": 600}, Reach(4, closed={"maintenance": 4}), {"minutes": 40}),
        ({"minutes": None}, Reach(4, closed={"maintenance": 4}), {"minutes": 40}),
        ({"minutes": 6000}, Reach(), {"minutes": 2880}),
        ({"gpus": 3}, Reach(), {"gpus": 2}),
        ({"nodes": 2}, Reach(4, 0, 1, ("memory_mb",)), {"memory_mb": 2048, "nodes": 1}),
        ({"nodes": 3}, Reach(), {"nodes": 2}),
        ({"gpus": 0, "memory_mb": 1, "site": SiteOptions(exclusive=True)}, Reach(2, 1, 1), {}),
        ({"site": SiteOptions(gpu_model="h100")}, Reach(), {}),
        ({"site": SiteOptions(constraint="ib")}, Reach(), {}),
        ({"partitions": ("normal", "preempt")}, Reach(4, 2, 1, ("memory_mb",)), {}),
    ],
)
def test_slurms_nodes_are_compared_with_a_request(changes, expected, smaller):
    _, match = cluster()
    assert prospects.reach(match, replace(SHORT, **changes)) == expected
    assert prospects.smaller(match, replace(SHORT, **changes)) == smaller


@pytest.mark.parametrize(("state", "why"), [("drained", "down"), ("idle*", "down"), ("reserved", "reserved")])
def test_a_closed_node_is_counted_apart(state, why):
    _, match = cluster(nodes=NODES.replace("|idle|", f"|{state}|"))
    assert prospects.reach(match, SHORT).closed == {why: 2}


def test_a_partition_of_other_accounts_matches_nothing():
    _, match = cluster(policy=POLICY.replace("AllowAccounts=ALL", "AllowAccounts=lab"))
    assert match(SHORT)
    assert not match(replace(SHORT, partitions=("preempt",)))


@pytest.mark.parametrize(("ran", "thrown_back"), [({}, True), ({FIRST: 0}, True), ({FIRST: 3}, False)])
def test_requeues_in_which_the_script_never_ran_are_a_setback(ran, thrown_back):
    survey, _ = cluster(PENDING.replace("gpuportal-aa|0|", "gpuportal-aa|4|"), ran=ran)
    assert bool(survey.waits["aa"].setback) == thrown_back


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [("a&b", True), ("a,c", False), ("c|b", True), ("a|c&d", False), ("a|(c&d)", True), ("[c|d]", False)],
)
def test_constraints(constraint, expected):
    assert slurm.satisfies(constraint, "a,b") == expected


def test_hostlists():
    assert hostlists.expand("a,g[08-10,3],r[1-2]n[1]") == {"a", "g08", "g09", "g10", "g3", "r1n1", "r2n1"}
    assert len(hostlists.expand("n[1-999999999999]")) == hostlists.MOST


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("QOSMaxWallDurationPerJobLimit", {"minutes": 1470}),
        ("QOSMaxGRESPerJob", {"gpus": 2}),
        ("QOSMaxMemoryPerNode", {"memory_mb": 1536}),
        ("QOSMaxCpuPerUserLimit", {}),
        ("QOSGrpGRES", {}),
    ],
)
def test_limits_are_for_each_node(reason, expected):
    table = "normal||||\nsmall|1-00:30:00|cpu=8,gres/gpu=4|mem=1.50G|\n"
    assert limits.parse(table, reason, ["N/A", "normal", "small"], nodes=2) == expected
