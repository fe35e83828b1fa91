"""Merging an outbox, with a folder in the spool's place."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpuportal.schedulers.errors import NoRoom
from gpuportal.schedulers.htcondor.scheduler import HTCondor
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.values import Cause, Handle, Phase

HANDLE = Handle("ab", "job", "10012")
SETUP = 'condor_config_val() { echo "$HOME/spool"; }; condor_q() { :; }'
OUTBOX = "spool/12/0/cluster10012.proc0.subproc0/outbox"
EVENTS = "001 (10012.000.000) Job executing\n040 (10012.000.000) 11:13:08 Finished transferring input files\n"
RESULT = {"starts/0001/result.json": "{}", "starts/0001/model.tar.gz": "model", "work/0001/.a b/c\nd": "kept"}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def contents(home):
    folders = ("starts", "checkpoints", "work", "incoming")
    paths = [path for name in folders for path in (home / "job" / name).rglob("*") if path.is_file()]
    return {str(path.relative_to(home / "job")): path.read_text() for path in paths}


def collect(setup=""):
    HTCondor(LocalTransport(), f"{SETUP}\n{setup}").collect([HANDLE], watched=False)


@pytest.fixture(autouse=True)
def job(home):
    write(home / "job", {"job.sub": "checkpoint_exit_code = 85", "spec.json": "{}", "submits/ab/events.log": EVENTS})
    write(home / OUTBOX, {"ab": ""})


def test_files_only_grow_and_a_broken_copy_goes_on(home):
    newer = {"starts/0001/journal-0.jsonl": "123456", "starts/0001/files.json": "newer"}
    write(
        home / "job", newer | {"starts/0001/log-0.txt": "ab", "incoming/spool-checkpoints-000001-0001/weights": "wei"}
    )
    saved = RESULT | {"starts/0001/log-0.txt": "abcd", "checkpoints/000001-0001/weights": "weights"}
    write(home / OUTBOX, saved | {"starts/0001/journal-0.jsonl": "123", "starts/0001/files.json": "older"})

    collect()

    assert contents(home) == saved | newer


def test_merges_that_overlap_leave_whole_files(home):
    saved = {f"checkpoints/{epoch:06d}-0001/{name}": name * 300_000 for epoch in range(4) for name in "abc"}
    write(home / OUTBOX, saved)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(collect, [""] * 3))
    collect()

    assert contents(home) == saved


def test_the_spool_of_another_job_with_the_same_id_and_links_are_left_alone(home):
    write(home / OUTBOX, {"starts/0001/journal-0.jsonl": "123"})
    (home / OUTBOX / "starts/0001/log-0.txt").symlink_to(home / "job/job.sub")
    (home / OUTBOX / "ab").rename(home / OUTBOX / "cd")
    collect()
    assert contents(home) == {}

    (home / OUTBOX / "ab").touch()
    collect()
    assert contents(home) == {"starts/0001/journal-0.jsonl": "123"}


def test_pruning_spares_the_newest_the_pinned_and_what_they_need(home):
    needs = {"000009-0001": [], "000001-0001": [], "000002-0001": ["000001-0001"], "000003-0001": []}
    needs |= {"000003-0001-0001": [], "000004-0002-0001": [], "000005-0002-0001": ["000003-0001-0001"]}
    manifests = {f"checkpoints/{name}/manifest.json": json.dumps({"needs": needs[name]}, indent=1) for name in needs}
    write(home / "job", manifests | {"spec.json": '{"keep_checkpoints": 1}', "keep/000002-0001": ""})

    collect()
    assert len(contents(home)) == len(needs)

    (home / OUTBOX / "checkpoints/000005-0002-0001").mkdir(parents=True)
    collect()

    kept = ["000001-0001", "000002-0001", "000003-0001-0001", "000005-0002-0001"]
    assert sorted(contents(home)) == [f"checkpoints/{name}/manifest.json" for name in kept]


def test_checkpoints_in_mid_epoch_are_brought_and_pruned_in_their_order(home):
    newest_first = [
        "000004-0001-0000-00000120",
        "000004-0002-0000-00000090",
        "000004-0003",
        "000003-0001-0000-00000500",
    ]
    write(home / "job", {f"checkpoints/{name}/manifest.json": "{}" for name in newest_first})
    write(home / "job", {"spec.json": '{"keep_checkpoints": 2}'})
    write(home / OUTBOX, {"checkpoints/000005-0004-0000-00000007/manifest.json": "{}"})

    collect()

    assert sorted(path.name for path in (home / "job/checkpoints").iterdir()) == [
        newest_first[0],
        "000005-0004-0000-00000007",
    ]


def test_a_full_disk_shows_no_partial_checkpoint(home):
    write(home / OUTBOX, {"checkpoints/000001-0001/weights": "1", "starts/0001/journal-0.jsonl": "announced"})

    with pytest.raises(NoRoom):
        collect("timeout() { dd if=/dev/zero of=/dev/full count=1; }")

    assert contents(home) == {}


@pytest.mark.parametrize(("ending", "cause"), [("exited", Cause.EXITED), ("removed", Cause.CANCELLED)])
def test_what_came_back_is_in_place_at_the_end_unless_it_may_be_partial(home, ending, cause):
    events = (Path(__file__).parent / "captured" / f"events-{ending}.txt").read_text()
    write(home / "job/submits/ab", {"events.log": events})
    left_over = {"checkpoints/000001-0002/weights": "wei", "starts/0002/result.json": "{"}
    write(home / "job/submits/ab/outbox", RESULT | left_over | {"contents": "starts/0001/result.json\n"})
    handle = Handle("ab", "job", {"exited": "14", "removed": "10"}[ending])

    status = HTCondor(LocalTransport(), SETUP).query([handle])["ab"]

    assert (status.phase, status.cause) == (Phase.ENDED, cause)
    assert contents(home) == (RESULT if ending == "exited" else {})
