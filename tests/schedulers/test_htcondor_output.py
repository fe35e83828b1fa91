"""The files in captured/ are from HTCondor 23.9.6. Text that is written out here is made up."""

import json
from pathlib import Path

import pytest

from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.htcondor import slots, states
from gpuportal.schedulers.values import Cause, Phase, PoolQuery, PoolUsage, Status

CANCELLED = Status(Phase.ENDED, Cause.CANCELLED, "via condor_rm (by user practice)")
EXITED = Status(Phase.ENDED, Cause.EXITED, exit_code=1)
KILLED = Status(Phase.ENDED, Cause.EVICTED, "Killed by signal 9", 137)


def captured(name):
    return (Path(__file__).parent / "captured" / name).read_text()


def queued(**attributes):
    return states.parse_queue(json.dumps([{"GpuportalToken": "ab", "ClusterId": 1, **attributes}]))["ab", "1"]


def test_the_queue():
    assert states.parse_queue(captured("condor_q.json")) == {
        ("a1", "10"): Status(Phase.RUNNING, node="localhost"),
        ("a2", "11"): Status(Phase.QUEUED),
        ("a3", "12"): Status(
            Phase.HELD, Cause.MEMORY, "Error from slot1_2@localhost: memory usage exceeded request_memory"
        ),
        ("a4", "13"): Status(Phase.HELD, Cause.OTHER, "via condor_hold (by user practice)"),
        ("a7", "16"): Status(Phase.RUNNING, node="localhost"),
    }


def test_no_output_is_an_empty_queue():
    assert states.parse_queue("") == states.parse_history("[\n]\n") == {}


@pytest.mark.parametrize("text", ['[\n{"ClusterId": 1', "-- Failed to fetch ads", "[1]", "{}"])
def test_broken_output_is_not_an_empty_queue(text):
    with pytest.raises(Unreachable):
        states.parse_queue(text)


@pytest.mark.parametrize("state", [3, 4, 7, 99, "2", None])
def test_a_job_in_the_queue_has_not_ended(state):
    assert queued(JobStatus=state, ExitCode=0).phase is Phase.UNKNOWN


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "cause"),
    [
        (34, 102, "", Cause.MEMORY),
        (34, 104, "", Cause.DISK),
        (26, 0, "Job exceeded its Memory request", Cause.MEMORY),
        (3, 0, "The job exceeded its allowed execute duration", Cause.TIME),
        (46, 0, "", Cause.TIME),
        (47, 0, "", Cause.TIME),
        (13, 104, "reading from file memory.csv", Cause.FAULT),
        (12, 28, "", Cause.FAULT),
        (36, -1, "", Cause.FAULT),
        (1, 0, "too little memory", Cause.OTHER),
    ],
)
def test_a_hold_has_a_cause(code, subcode, reason, cause):
    assert queued(JobStatus=5, HoldReasonCode=code, HoldReasonSubCode=subcode, HoldReason=reason).cause is cause


@pytest.mark.parametrize(("holds", "phase"), [(1, Phase.QUEUED), (20, Phase.HELD)])
def test_a_hold_that_releases_itself_is_a_wait(holds, phase):
    assert queued(JobStatus=5, HoldReasonCode=47, NumHolds=holds, SuccessCheckpointExitCode=85).phase is phase


def test_the_history():
    history = states.parse_history(captured("condor_history.json"))

    assert [history[key] for key in [("a1", "10"), ("a5", "14"), ("a6", "15")]] == [CANCELLED, EXITED, KILLED]


@pytest.mark.parametrize(
    ("name", "job_id", "status"), [("removed", "10", CANCELLED), ("exited", "14", EXITED), ("killed", "15", KILLED)]
)
def test_an_event_log_names_the_job_and_tells_its_end(name, job_id, status):
    events = captured(f"events-{name}.txt")

    assert states.parse_id(events) == job_id
    assert states.parse_ending(events, job_id) == states.parse_ending(events[100:], job_id) == status
    assert states.parse_ending(events, "1") is None
    assert states.parse_ending(events.removesuffix("...\n"), job_id) is None


def test_an_id_is_read_among_warnings():
    assert states.parse_id("WARNING: 3 lines unused\n48150.0 - 48150.0\n") == "48150"
    assert states.parse_id("ERROR: on line 12.0") is None


def test_a_gpu_in_use_counts_in_the_first_pool_that_has_it():
    usage = slots.parse(captured("condor_status.txt"), [PoolQuery("gpulab"), PoolQuery("all")])

    assert usage == [PoolUsage("gpulab", 4, in_use=1, free=3), PoolUsage("all", 8, in_use=1, free=6)]


def test_static_and_draining_slots():
    text = "Claimed false undefined 2 true\nUnclaimed false 1 1 true\nDrained true 4.0 3 true\n"

    assert slots.parse(text, [PoolQuery("all")]) == [PoolUsage("all", 7, in_use=3, free=1)]


@pytest.mark.parametrize(
    ("returned", "vacated", "now", "parked"),
    [(1, 1, 60, True), (1, 1, 5, False), (-9, 0, 600, False), (9, -99, 600, False), (-9, 0, 8000, True)],
)
def test_a_held_job_has_left_its_node_though_a_killed_schedd_still_names_it(returned, vacated, now, parked):
    times = {"EnteredCurrentStatus": 0, "TransferOutFinished": returned, "LastVacateTime": vacated, "ServerTime": now}
    ad = {"GpuportalToken": "ab", "ClusterId": 1, "JobStatus": 5, "RemoteHost": "slot4_1@localhost"}
    ad |= {name: 1798607127 + seconds for name, seconds in times.items()}
    standing = states.parse_standings(json.dumps([ad]))["ab", "1"]
    assert (standing.parked, standing.on_node) == (parked, not parked)
