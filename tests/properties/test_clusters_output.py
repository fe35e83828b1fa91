"""Whatever a scheduler, a login shell or nvidia-smi prints gives values that can be stored, or a known error."""

import base64
import contextlib
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from gpuportal.runner.telemetry import smi
from gpuportal.schedulers import framing, growth, receipts
from gpuportal.schedulers.census import OwnJob
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.htcondor import allocations, counting, feed, setbacks, slots, states
from gpuportal.schedulers.slurm import allocations as slurm_allocations
from gpuportal.schedulers.slurm import counting as slurm_counting
from gpuportal.schedulers.slurm import gpus, hostlists, inventory, limits, notes, survey
from gpuportal.schedulers.slurm import states as slurm_states
from gpuportal.schedulers.values import Handle, PoolQuery, Request
from tests.properties.inputs import check_storable, in_pieces, mutated, mutated_bytes

CAPTURED = Path(__file__).parents[1] / "schedulers/captured"
POOLS = [PoolQuery("a", partition="normal"), PoolQuery("b", partition="preempt"), PoolQuery("c")]
MARKER = "0123456789abcdef" * 2
LAST_SECOND = 253402300800  # of the year 9999


def captured(pattern, before=""):
    return mutated([before + path.read_text() for path in sorted(CAPTURED.glob(pattern))])


def check_times(stays):
    assert all(0 <= stay.began <= (stay.ended or stay.began) < LAST_SECOND for stay in stays)


@given(captured("condor_*.json"))
def test_htcondors_ads_give_statuses(text):
    with contextlib.suppress(Unreachable):
        for parse in (states.parse_queue, states.parse_history, states.parse_standings, states.parse_tries):
            check_storable([*parse(text).values()], 2**31)


@given(captured("events-*.txt", "3 2020-01-01 00:00:00\n"))
def test_htcondors_event_log_gives_an_ending_or_a_setback(text):
    job_id = states.parse_id(text) or "1"

    check_storable([job_id, states.parse_ending(text, job_id), setbacks.parse(text, job_id)], 2**31)


@given(captured("condor_status-backfill.txt"), captured("condor_q-census.txt"), captured("condor_status.txt"))
def test_htcondors_slots_give_a_census(slot_lines, jobs, plain):
    with contextlib.suppress(Unreachable):
        census = counting.parse(slot_lines, jobs, POOLS, [OwnJob("ab")])
        check_storable(census, 2**31)
        assert all(tally.counts.gpus <= census.whole.counts.gpus for tally in census.pools.values())
    with contextlib.suppress(Unreachable):
        check_storable(slots.parse(plain, POOLS[:2]), 2**31)


@given(
    mutated(["040 (\n001 (\n\tSlotName: slot1@n1\n004 (\n001 (\n005 (\n@100\n@110\n@120\n@130\n@140\n"]),
    mutated(["7|gpuportal-ab|100|120|normal|n1\n7|gpuportal-ab|130|Unknown|normal|n[1-2]\n"]),
    mutated(["0 began 101 normal n1\n0 ended 119\n1 began 131 normal n2\n1 ended 140\n"]),
)
@example("", f"7|gpuportal-ab|100|{'9' * 400}|normal|n1\n", "")
def test_a_stay_on_a_node_has_times_in_order(events, listed, noted):
    check_times(allocations.parse(events))
    stays = [stay for each in slurm_allocations.parse_listed(listed).values() for stay in each]
    check_times(slurm_allocations.merge(stays, slurm_allocations.parse_noted(noted)))


@given(captured("squeue.txt"), mutated(["withdrawn\nsilent 130\n0 began 0\n0 requeued 0\n1 exited 75\n", "12;a\n"]))
def test_slurms_queue_and_notes_give_statuses(queue, noted):
    found = [slurm_states.parse(queue), slurm_states.parse_id(noted), notes.parse(noted), notes.last_run(noted)]

    check_storable(found, 2**31)


@given(
    mutated(
        ["n1|normal*|mixed|gpu:a:2,shard:8|gpu:a:1(IDX:0),shard:a:2(0/4,2/4)|up\nn2|b|idle|gpu:4,mps:9|mps:1|up\n"]
    ),
    mutated(["1|RUNNING|normal|n[1-2]|2|gres/gpu=2|N/A|gres:gpu:a:1|N/A|0|gpuportal-ab\n3|PENDING|b||1|||gpu:1||0|\n"]),
    captured("sinfo.txt"),
    captured("squeue-gpus.txt"),
)
@example("", "", "", f"normal|{'9' * 5000}|cpu=1|N/A|gres:gpu:1")
def test_slurms_nodes_give_a_census(nodes, jobs, plain_nodes, plain_jobs):
    census = slurm_counting.parse(nodes, jobs, "", POOLS, [OwnJob("ab")])

    check_storable([census, gpus.usage(plain_nodes, plain_jobs, POOLS)])
    assert all(tally.counts.gpus <= census.whole.counts.gpus for tally in census.pools.values())


@given(
    mutated(["normal*|1-02:00:00|16+|32768|gpu:a100:2(S:0),gpu:1|a,b\n"]),
    mutated(["lab|1-00:00:00|cpu=4,mem=1.5T,gres/gpu=2|node=2|\n", "lab|normal,high\n"]),
    st.sampled_from(["QOSMaxWallDurationPerJob", "AssocMaxMemPerJob", "QOSMaxGRESPerJob", "QOSMaxNodePerNode"]),
)
def test_slurms_offers_and_limits_can_be_stored(nodes, table, reason):
    check_storable([inventory.parse(nodes, table, table), limits.parse(table, reason, ["lab"], 2)], 2**70)


@given(captured("squeue-pending.txt"), captured("sinfo-nodes.txt"), captured("scontrol-policy.txt"))
@example("", "", "MaxTime=1:00\n")
def test_slurms_pending_jobs_get_reasons_and_machines(pending, nodes, policy):
    jobs = {Handle(token, "a", job_id): job for (token, job_id), job in survey.parse_jobs(pending).items()}
    request = Request("ab", "a", 1, 1, 1, 0, 10)
    tables = {survey.NODES_COMMAND: nodes, survey.POLICY_COMMAND: policy}

    found = survey.ClusterSurvey(dict.fromkeys(jobs, request), jobs, {}, tables)

    check_storable([*found.waits.values()])
    with contextlib.suppress(Unreachable):
        assert all(len(each.free) <= len(each.gpus) for job in jobs for each in found.machines(job, request))


_spans = st.lists(st.tuples(st.integers(0, 120), st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=3)


@given(st.lists(st.tuples(st.sampled_from(["n", "gpu-a.", "r1n"]), _spans), max_size=3), mutated(["a[1-2]b[03,5],c"]))
def test_a_hostlist_names_just_its_nodes(items, damaged):
    lists = [(name, ",".join(f"{at:0{wide}}-{at + more:0{wide}}" for at, more, wide in spans)) for name, spans in items]

    assert hostlists.expand(",".join(f"{name}[{ranges}]" for name, ranges in lists)) == {
        f"{name}{at + step:0{wide}}" for name, spans in items for at, more, wide in spans for step in range(more + 1)
    }
    assert len(hostlists.expand(damaged)) <= hostlists.MOST


_noise = st.lists(st.binary(max_size=8) | st.sampled_from([MARKER[:-1].encode() + b".", b"." * 5000]), max_size=3)


@given(_noise.map(b"".join), _noise.map(b"".join), st.integers(0, 255), st.data())
def test_a_scripts_output_is_found_however_it_is_cut(noise, output, code, draws):
    unwrapper = framing.Unwrapper(MARKER)
    pieces = draws.draw(in_pieces(b"%b%b%b%b%03d%b" % (noise, MARKER.encode(), output, MARKER.encode(), code, noise)))

    assert (b"".join(map(unwrapper.feed, pieces)), unwrapper.code) == (output, code)


@given(mutated_bytes([f"{MARKER}9 a/starts/1/log-0.txt\n1234{MARKER}2 a/starts/2/result.json\n{{}}".encode()]))
def test_growth_never_reaches_past_a_files_size_or_out_of_its_folder(output):
    found = growth.parse(output, {"a": {"starts/1/log-0.txt": 5}}, MARKER)

    assert list(found) == ["a"]
    assert all(each.offset + len(each.data) <= each.size < 2**63 and ".." not in each.path for each in found["a"])


@given(st.lists(st.binary(min_size=1, max_size=8), min_size=1, max_size=6), st.integers(0, 48), st.integers(0, 5))
def test_the_feed_continues_a_log_exactly_or_asks_for_more(pieces, known, lost):
    log = b"".join(pieces)
    known, lost = min(known, len(log)), min(lost, len(pieces) - 1)
    offsets = [len(b"".join(pieces[:index])) for index in range(len(pieces))]
    lines = [f"1 0 {at} log {base64.b64encode(piece).decode()}\n" for at, piece in zip(offsets, pieces, strict=True)]

    added = feed.parse(f"{known} starts/1/log-0.txt\n{feed._CUT}\n{''.join(lines[lost:])}", False)

    assert (added is None) == (offsets[lost] > known)
    assert added is None or log[:known] + b"".join(each.data for each in added) == log


@given(mutated([f"2 starts/1/log-0.txt\n{feed._CUT}\n1 0 0 log YWJjZA==\n1 0 4 journal e30K\n", "attempts 2 30\n7\n"]))
@example(f"attempts {'9' * 5000} {'9' * 400}\n")
def test_a_damaged_feed_or_receipt_gives_bounded_numbers(text):
    trace = receipts.parse(text)

    check_storable([feed.parse(text, True), trace.attempts, trace.seconds_ago])


_SMI = (
    "0, GPU-a, A100\nGPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0: (UUID: MIG-b)\nGPU-a, 97, 10, 80, 14, 15, 0x4\n"
)


# No driver prints an index of 4,300 digits, which int() refuses.
@given(mutated([_SMI], ["[N/A]", 'Field "clocks.sm" is not a valid field']).filter(lambda text: len(text) < 4000))
def test_nvidia_smi_gives_readings_in_range_or_no_answer(text):
    asker = smi.Smi(1)
    asker._ask = lambda *arguments: (0, text)

    with contextlib.suppress(smi.NoAnswer):
        assert all(0 <= (client.memory_mb or 0) < 2**31 for client in asker.clients(["GPU-a"]) or ())
        assert all(device.uuid.startswith("GPU-") for device in asker.devices(with_parts=True)[0])
        assert 0 <= (asker.readings(["GPU-a"])["GPU-a"]["utilisation"] or 0) <= 100
