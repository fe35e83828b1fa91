"""A resumed fit gets the batches and the random numbers of an uninterrupted one, or says that it does not."""

import json
import os
import subprocess
import sys

import pytest

from tests.runner.harness import QUIET_TENSORFLOW, SCRIPTS

pytestmark = pytest.mark.slow

QUICK = ["arrays", "shuffled", "callbacks_with_state"]
EXACT = [
    *QUICK,
    "repeated",
    "unknown_length",
    "cached",
    "sequence",
    "generator",
    "earlier_calls",
    "fit_in_a_loop",
    "stopped_in_mid_epoch",
    "several_steps_at_once",
    "eager",
    "unseeded_arrays",
    "unseeded_shuffle",
    "noise_in_the_step",
    "mirrored",
    "mixed_precision",
    "sequence_with_a_shape",
    "noise_in_the_validation",
    "seeded_again",
    "shuffled_and_repeated_at_once",
    "callback_draws_beside_a_sequence",
    "cached_validation",
]
# What each says, and in which start it first does.
INEXACT = {
    "over_budget": ("GPUPORTAL_REPLAY_SECONDS", 1),
    "other_batches": ("gave other batches", 1),
    "unseeded_augmentation": ("without a seed", 0),
    "uncountable_op": ("RandomGamma", 0),
    "callback_reads_the_data": ("A callback reads", 0),
    "callback_keeps_an_object": ("`Keeper#1.rates`", 0),
    "callback_shares_a_generator": ("the same random generator", 1),
    "callback_changes_the_input": ("changes `noise`", 0),
}


@pytest.fixture(params=["Keras 3", "Keras 2.6"])
def python(request):
    return sys.executable if request.param == "Keras 3" else request.getfixturevalue("old_tensorflow")


def run_cases(python, folder, names):
    done = subprocess.run(
        [python, "-B", SCRIPTS / "starts.py", folder, *names],
        env={**os.environ, **QUIET_TENSORFLOW, "PYTHONPATH": str(SCRIPTS.parents[2])},
        capture_output=True,
        text=True,
        timeout=900,
    )
    cases = [json.loads(line[5:]) for line in done.stdout.splitlines() if line.startswith("CASE ")]
    assert [case["name"] for case in cases] == list(names), done.stderr[-3000:]
    assert [case["error"] for case in cases if "error" in case] == []
    return {case["name"]: case for case in cases}


def of_kind(kind, *starts):
    return [event for events in starts for event in events if event["event"] == kind]


def check_exact(case):
    starts = case["starts"]
    assert case["result"] == case["expected"], case["name"]
    assert {event["level"] for event in of_kind("protection", *starts)} == {"exact"}, case["name"]
    assert of_kind("notice", *starts) == []
    assert len(of_kind("resumed", *starts)) == len(starts) - 1
    positions = [event["position"] for event in of_kind("epoch", *starts)]
    assert positions == list(range(1, len(positions) + 1)), case["name"]


@pytest.mark.full
def test_a_fit_resumes_at_its_batch(tmp_path):
    cases = run_cases(sys.executable, tmp_path, QUICK)
    for case in cases.values():
        check_exact(case)
    saved = of_kind("standby", cases["callbacks_with_state"]["starts"][0])[-1]
    assert saved["name"] == "000001-0001-0000-00000002"
    assert {"optimizer (Adam)", "data order", "callback (Counting)", "losses", "steps_seen"} <= set(saved["holds"])


@pytest.mark.full
@pytest.mark.parametrize("names", [EXACT[0::3], EXACT[1::3], EXACT[2::3]], ids="+".join)
def test_every_kind_of_input_and_step_resumes_to_the_same_bits(python, tmp_path, names):
    for case in run_cases(python, tmp_path, names).values():
        check_exact(case)


@pytest.mark.full
def test_a_map_that_has_read_ahead_with_the_shared_seed_is_declared(tmp_path):
    first, second = run_cases(sys.executable, tmp_path, ["shared_seed_in_a_map"])["shared_seed_in_a_map"]["starts"]
    assert [of_kind("protection", events)[-1]["level"] for events in (first, second)] == ["exact", "inexact"]
    assert "SeedGenerator" in of_kind("notice", second)[0]["text"]


@pytest.mark.full
def test_what_cannot_be_exact_is_declared(python, tmp_path):
    cases = run_cases(python, tmp_path, [*INEXACT, "workers"])
    for name, (phrase, start) in INEXACT.items():
        verdicts = [of_kind("protection", events)[-1] for events in cases[name]["starts"]]
        assert [verdict["level"] for verdict in verdicts] == ["exact"] * start + ["inexact"] * (len(verdicts) - start)
        assert phrase in verdicts[start]["reason"]
    late = cases["over_budget"]
    assert late["result"] == late["expected"] == [24, [0, 1, 2, 3]]
    assert "fresh data order" in of_kind("notice", late["starts"][1])[0]["text"]
    if python == sys.executable:
        check_exact(cases["workers"])
    else:
        assert "workers=1" in of_kind("protection", cases["workers"]["starts"][0])[-1]["reason"]
