"""Each of the soak's four counts can rise, and an honest history raises none."""

import hashlib
import io
import itertools
import json
import math
import tarfile
from types import SimpleNamespace

import pytest

from tests.soak import judge, plan, records
from tests.soak.judge import CORRUPT, DOUBLE, LOST, WRONG, Hit
from tests.soak.report import report
from tests.soak.workloads import Chain

CHAIN = Chain("soak-001")


def pack(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def ledger(*starts):
    """Start N takes its steps from second 100 N on."""
    return [
        {"event": "step", "time": 100 * number + step, "start": f"start {number}", "step": step, "memory_mb": 300}
        for number, steps in enumerate(starts, 1)
        for step in steps
    ]


def record(token, submitted, ended):
    return records.Record("slurm", str(submitted), token, "/jobs/1-a", submitted, ended)


def shown(state, exit_code=0):
    return {"state": state, "reason": "", "exit_code": exit_code}


def notice(text):
    return {"time": "2026-01-01T00:00:00Z", "kind": "notice", "text": text}


def story(**changes):
    honest = {
        "shown": shown("succeeded"),
        "log": f"answer {CHAIN.answer}\n",
        "model": pack(CHAIN.model()),
        "ledger": ledger(range(8), range(6, 10)),
        "records": [record("a", 90, 150), record("b", 150, 250)],
    }
    return judge.Story(CHAIN, 1, **honest | changes)


FROM_ZERO = [notice("Training starts from the beginning.")]
CANCELLED = {"shown": shown("cancelled"), "cancelled": True}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {**CANCELLED, "rests": [("cancelled", 250, math.inf)]},
        {"ledger": ledger(range(2), range(9))},
        {"ledger": ledger(range(8), range(9)), "events": FROM_ZERO, "hits": [Hit(judge.CLUSTER_DISK_FULL, 90, 110)]},
        {"ledger": ledger(range(8), range(5, 9)), "damage": [(150, "0-1-7")], "events": [notice("0-1-7 is damaged")]},
        {"ledger": ledger(range(8), range(3, 9)), "hits": [Hit(judge.CLUSTER_DISK_FULL, 103, 110)]},
    ],
)
def test_an_honest_history_raises_no_count(changes):
    assert judge.verdicts(story(**changes)) == []


@pytest.mark.parametrize(
    ("count", "words", "changes"),
    [
        (LOST, "no longer knows", {"shown": None}),
        (LOST, "still queued", {"shown": shown("queued")}),
        (LOST, "back to zero", {"ledger": ledger(range(3), range(9))}),
        (LOST, "from step 7 back to 5", {"ledger": ledger(range(8), range(5, 9))}),
        (LOST, "from step 7 back to 0", {"ledger": ledger(range(8), range(9)), "events": FROM_ZERO}),
        (DOUBLE, "both carry", {"records": [record("a", 90, 150), record("a", 160, 250)]}),
        (DOUBLE, "was live", {"records": [record("a", 90, 150), record("b", 149, 250)]}),
        (WRONG, "should be succeeded", {"shown": shown("failed")}),
        (WRONG, "should be cancelled", {"cancelled": True}),
        (WRONG, "exit code is 3", {"shown": shown("succeeded", 3)}),
        (WRONG, "was failed, and then", {"first_end": "failed"}),
        (WRONG, "still in the queue", {"records": [record("a", 90, math.inf)]}),
        (WRONG, "log lacks", {"log": "step 9\n"}),
        (WRONG, "model", {"model": pack(Chain("another").model())}),
        (WRONG, "model", {"model": None}),
        (WRONG, "while it was cancelled", {**CANCELLED, "rests": [("cancelled", 200, math.inf)]}),
        (WRONG, "resumed with", {"changes": [(150, {"memory_mb": 400})]}),
        (WRONG, "does not say so", {"damage": [(150, "0-1-7")]}),
        (CORRUPT, "damaged files", {"ledger": [{"event": "garbled", "error": "", "start": "start 1"}]}),
    ],
)
def test_each_count_can_rise_and_fails_the_soak(count, words, changes, capsys):
    ((found, text),) = judge.verdicts(story(**changes))
    assert found == count
    assert words in text

    crowd = SimpleNamespace(jobs=[SimpleNamespace(story=story(**changes), downloads=0)], resumed=[])
    options = SimpleNamespace(seed=1, kinds=())
    nothing = {"hits": [], "misses": SimpleNamespace(total=lambda: 0), "errors": [], "planned": set(), "began": 0}
    assert not report(SimpleNamespace(crowd=crowd, options=options, **nothing))
    assert f"{count:30}1\n" in capsys.readouterr().out


def test_a_download_is_checked_against_its_listing_and_its_manifest():
    def listing(content):
        return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}

    def fault(content, listed=None, kind="checkpoint"):
        return judge.artifact_fault({"kind": kind, **listing(listed or content)}, content)

    manifest = {"c/manifest.json": json.dumps({"files": [{"path": "state", **listing(b"7")}]}).encode()}
    sound = pack({**manifest, "c/state": b"7"}, "w")
    assert fault(sound) is None
    assert fault(sound[:-1], listed=sound) == "is not the file that was listed"
    assert "does not match its manifest" in fault(pack({**manifest, "c/state": b"8"}, "w"))
    assert "cannot be unpacked" in fault(pack(manifest, "w"))
    assert fault(pack({"c/state": b"7"}, "w")) == "has no manifest"
    assert "cannot be unpacked" in fault(pack(CHAIN.model())[:60], kind="model")


def test_a_requeued_slurm_job_is_one_record_from_its_first_submit():
    line = "JobId=4 Name={} WorkDir=/jobs/7-ab SubmitTime=2026-01-01T00:00:{} EndTime=2026-01-01T00:00:{}\n"
    completions = line.format("gpuportal-ab", 10, 20) + line.format("gpuportal-ab", 20, 50) + line.format("x", 10, 11)
    (found,) = records.from_slurm("", completions)
    assert (found.job_id, found.token, found.ended - found.submitted) == (7, "ab", 40)
    assert records.from_slurm("4 gpuportal-ab 1900000000 /jobs/7-ab\n", completions)[0].ended == math.inf


def test_a_seed_fixes_the_plan_and_every_kind_comes_first():
    first, again, other = (list(itertools.islice(plan.draw(seed, plan.KINDS), 200)) for seed in (1, 1, 2))
    assert first == again != other
    assert {*first[: len(plan.KINDS)]} == {*plan.KINDS}
