"""Decides whether a killed script ended as its uninterrupted run did."""

import subprocess
from dataclasses import dataclass
from itertools import pairwise

from tests.matrix import kills
from tests.matrix.runs import Run, run_in_runner, run_plainly

IDENTICAL = "identical"
DECLARED = "declared unprotected"
WRONG = "SILENTLY WRONG"
FAILED = "FAILED"

PATIENCE_SECONDS = 60
SPARE_STEPS = 2  # a restore may take a step to create an optimizer's variables


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""
    starts: tuple[Run, ...] = ()


def examine(case, root, seed, *, plain=True, patience=PATIENCE_SECONDS):
    try:
        (whole,) = run_in_runner(case, root / "whole", seed)
        plainly = run_plainly(case, root / "plain") if plain and case.seeded else None
        if verdict := judge_uninterrupted(whole, plainly):
            return verdict
        starts = run_in_runner(case, root / "killed", seed, kills.choose(case, whole.steps, seed), patience)
    except (AssertionError, subprocess.TimeoutExpired) as error:
        return Verdict(FAILED, str(error))
    return Verdict(*judge_killed(case, whole, starts), tuple(starts))


def judge_uninterrupted(whole, plainly):
    """None if the run can serve as the standard."""
    if whole.error or not (whole.checksums and whole.steps):
        return Verdict(FAILED, f"With no kill: {whole.error or 'It took no steps or printed no checksums'}")
    if plainly and plainly.error:
        return Verdict(FAILED, f"Under plain Python: {plainly.error}")
    if plainly and (different := _differences(plainly, whole)):
        return Verdict(WRONG, f"With no kill, these differ from plain Python's: {different}")
    return None


def judge_killed(case, whole, starts):
    if starts[-1].error:
        return FAILED, f"Start {len(starts)}: {starts[-1].error}"
    declared = [start for start in starts if start.protection and start.protection["level"] != "exact"]
    different = _differences(whole, starts[-1])
    # A job that only starts over has the same seed, and so no excuse for other bits.
    if different and not any(start.protection["level"] == "inexact" for start in declared):
        return WRONG, f"These differ: {different}"
    if declared:
        when = "before the first kill" if declared[0] is starts[0] else "after a kill"
        return DECLARED, f"`{declared[0].protection['level']}`, {when}: {declared[0].protection['reason']}"
    if repetition := _repetition(case, whole, starts):
        return FAILED, repetition
    return IDENTICAL, ""


def _differences(expected, found):
    names = expected.checksums | found.checksums
    return ", ".join(name for name in names if expected.checksums.get(name) != found.checksums.get(name))


def _repetition(case, whole, starts):
    """Equal bits prove nothing of a run that began again."""
    for number, (killed, following) in enumerate(pairwise(starts), 2):
        if following.resumed_at is None:
            return f"Start {number} did not resume, and the job was not declared unprotected"
        due = (killed.resumed_at or 0) + killed.kill.must_keep(case)
        if following.resumed_at < due:
            return f"Start {number} resumed at step {following.resumed_at}, though {due} or more should have been kept"
    left = whole.steps - starts[-1].resumed_at
    if starts[-1].steps > left + SPARE_STEPS:
        return f"The last start took {starts[-1].steps} steps, though its checkpoint left {left}"
    return ""
