from dataclasses import replace

import pytest

from tests.matrix import kills
from tests.matrix.cases import CASES, SCRIPTS, Case
from tests.matrix.judge import DECLARED, FAILED, IDENTICAL, WRONG, examine, judge_killed, judge_uninterrupted
from tests.matrix.kills import BY_EPOCHS, NEVER, SIGKILL, WARN_ALL, Kill
from tests.matrix.runs import Run

# It saves beside its working folder, so it resumes with no help from the runner, and forgets its random state.
FORGETFUL = """
import hashlib, json, pathlib, random, sitecustomize

saved = pathlib.Path("../saved.json")
random.seed(0)
step, weight = json.loads(saved.read_text()) if saved.exists() else (0, 0.0)
while step < 400:
    step, weight = step + 1, weight + random.random()
    saved.with_suffix(".new").write_text(json.dumps([step, weight]))
    saved.with_suffix(".new").replace(saved)
    sitecustomize.step()
for name, value in [("weights", weight), ("history", step)]:
    print(f"\\nchecksum {name} {hashlib.sha256(repr(value).encode()).hexdigest()[:16]}")
"""

LOOP = Case("train.py", "")
WHOLE = Run({"weights": "a", "log": "b"}, steps=96)
OTHER_BITS = {"weights": "a", "log": "c"}
STARTS = (
    Run(steps=20, kill=Kill(SIGKILL, BY_EPOCHS, 20)),
    Run(steps=21, resumed_at=16, kill=Kill(WARN_ALL, NEVER, 21)),
    replace(WHOLE, steps=64, resumed_at=32),
)


def said(level):
    return {"level": level, "reason": "A thread feeds it."}


def test_a_wrong_resume_under_the_real_runner_is_called_wrong(tmp_path):
    (tmp_path / "train.py").write_text(FORGETFUL)
    verdict = examine(Case("train.py", "", folder=tmp_path), tmp_path, 1, plain=False, patience=0)
    assert (verdict.outcome, verdict.detail) == (WRONG, "These differ: weights")
    assert sum(start.steps for start in verdict.starts[1:]) < 400


@pytest.mark.parametrize(
    ("last", "outcome", "detail"),
    [
        ({}, IDENTICAL, ""),
        ({"protection": said("exact")}, IDENTICAL, ""),
        ({"checksums": OTHER_BITS}, WRONG, "log"),
        ({"checksums": {"weights": "a"}}, WRONG, "log"),
        ({"checksums": OTHER_BITS, "protection": said("exact")}, WRONG, "log"),
        ({"checksums": OTHER_BITS, "protection": said("none")}, WRONG, "log"),
        ({"checksums": OTHER_BITS, "protection": said("inexact")}, DECLARED, "after a kill: A thread feeds it."),
        ({"resumed_at": None, "steps": 96, "protection": said("none")}, DECLARED, "`none`"),
        ({"resumed_at": None, "steps": 96}, FAILED, "Start 3 did not resume"),
        ({"resumed_at": 24, "steps": 72}, FAILED, "resumed at step 24"),
        ({"steps": 96}, FAILED, "took 96 steps"),
        ({"error": "KeyError", "protection": said("none")}, FAILED, "Start 3: KeyError"),
    ],
)
def test_each_ending_gets_its_outcome(last, outcome, detail):
    found = judge_killed(LOOP, WHOLE, [*STARTS[:2], replace(STARTS[2], **last)])
    assert found[0] == outcome
    assert detail in found[1]


def test_a_warned_fit_must_keep_the_batches_of_its_last_epoch():
    fit = replace(LOOP, mid_epoch=True)
    assert judge_killed(fit, WHOLE, STARTS)[0] == FAILED
    assert judge_killed(fit, WHOLE, [*STARTS[:2], replace(WHOLE, steps=59, resumed_at=37)])[0] == IDENTICAL


def test_the_uninterrupted_run_must_train_and_match_plain_python():
    assert judge_uninterrupted(WHOLE, Run(WHOLE.checksums)) is None
    assert judge_uninterrupted(WHOLE, Run(OTHER_BITS)).outcome == WRONG
    assert judge_uninterrupted(Run(steps=96), None).outcome == FAILED
    assert judge_uninterrupted(Run(WHOLE.checksums), None).outcome == FAILED


def test_kills_follow_from_the_seed_and_fall_inside_training():
    plans = [kills.choose(LOOP, 96, seed) for seed in range(100)]
    assert plans[0] == kills.choose(LOOP, 96, 0) != plans[1]
    assert all(first.hold + second.hold <= 0.8 * 96 for first, second in plans)
    every = [kill for plan in plans for kill in plan]
    assert all(kill.must_keep(LOOP) > 0 for kill in every)
    assert {kill.hold % 8 for kill in every} == set(range(8))
    assert len({(kill.how, kill.interval) for kill in every}) == 6


def test_every_script_is_in_the_matrix():
    present = {str(path.relative_to(SCRIPTS)) for path in SCRIPTS.rglob("*") if path.suffix in (".py", ".sh")}
    assert present == {name for case in CASES.values() for name in (case.entry, *case.siblings)}
