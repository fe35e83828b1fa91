import dataclasses
import os
import random

import pytest

from gpuportal.schedulers import growth
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.folders import JobFolders
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Growth, Request

JOURNAL, LOG, RESULT = "starts/0001/journal-0.jsonl", "starts/0001/log-0.txt", "starts/0001/result.json"
REQUEST = Request("ab12", "jobs/a", gpus=1, cpus=1, memory_mb=1, disk_mb=1, minutes=None)


@pytest.fixture
def folders(home):
    return JobFolders(LocalTransport())


@pytest.fixture
def write(home):
    def write(path, data):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_bytes(data)

    return write


def test_staging_keeps_names_and_bytes_and_can_be_repeated(home, write, tmp_path):
    large = tmp_path / "large"
    large.write_bytes(random.Random(3).randbytes(3_000_001))
    names = ["inputs/a b, é.py", "inputs/-$(x)'\"\n\\", "inputs/deep/" + "n" * 200]
    files = {"inputs/data": large, "inputs/empty": b""} | {name: name.encode() for name in names}
    scheduler, folder = SCHEDULERS["slurm"](LocalTransport()), home / "jobs/a"

    scheduler.stage(REQUEST, files)
    write(f"jobs/a/{LOG}", b"kept")
    write("jobs/a/inputs/data", b"cut short")
    scheduler.stage(REQUEST, files)

    assert [(folder / name).read_bytes().decode() for name in names] == names
    assert (folder / "inputs/data").read_bytes() == large.read_bytes()
    assert (folder / LOG).read_bytes() == b"kept"
    assert (folder / "job.sbatch").read_text() == scheduler.submit_file(REQUEST)
    assert os.access(folder / "launch.sh", os.X_OK)
    assert list((folder / "checkpoints").iterdir()) == list((folder / "incoming").iterdir()) == []


@pytest.mark.parametrize("name", SCHEDULERS)
def test_only_a_new_submission_clears_the_launchers_log(home, write, name):
    scheduler, log = SCHEDULERS[name](LocalTransport()), home / "jobs/a/launcher.log"
    scheduler.stage(REQUEST, {})
    write("jobs/a/launcher.log", b"the first submission's")

    scheduler.stage(REQUEST, {})
    assert log.exists()
    scheduler.stage(dataclasses.replace(REQUEST, token="cd"), {})
    assert not log.exists()


def test_staging_refuses_a_name_outside_the_folder_and_a_folder_that_cannot_be_made(write):
    scheduler = SCHEDULERS["htcondor"](LocalTransport())
    write("jobs", b"a file")

    with pytest.raises(ValueError, match="inside the job folder"):
        scheduler.stage(REQUEST, {"inputs/../../x": b""})
    with pytest.raises(Refused, match="Could not write the job folder jobs/a: mkdir"):
        scheduler.stage(REQUEST, {})


def test_following_gives_what_lies_past_each_offset(folders, write):
    for path, data in {JOURNAL: b"old new", LOG: b"\0\xff\r\n", RESULT: b"{}", "starts/10000/log-1.txt": b"x"}.items():
        write(f"a/{path}", data)
    write(f"b/{LOG}", b"same")
    write(f"b/{JOURNAL}", b"")
    write(f"c/{LOG}", b"shrank")

    found = folders.follow({"a": {JOURNAL: 4}, "b": {LOG: 4}, "c": {LOG: 99}, "missing": {LOG: 1}})

    assert found == {
        "a": [
            Growth(JOURNAL, 4, 7, b"new"),
            Growth(LOG, 0, 4, b"\0\xff\r\n"),
            Growth(RESULT, 0, 2, b"{}"),
            Growth("starts/10000/log-1.txt", 0, 1, b"x"),
        ],
        **{"b": [], "c": [], "missing": []},
    }


def test_the_budget_goes_to_results_then_journals_and_is_shared_fairly(folders, write):
    for path, size in {
        f"a/{LOG}": 5000,
        f"b/{LOG}": 5000,
        f"c/{LOG}": 10,
        f"c/{JOURNAL}": 80,
        f"c/{RESULT}": 10,
    }.items():
        write(path, bytes(size))

    def sent(budget):
        found = folders.follow({"a": {}, "b": {}, "c": {}}, budget)
        return [(len(each.data), each.size) for growths in found.values() for each in growths]

    assert sent(300) == [(100, 5000), (100, 5000), (80, 80), (10, 10), (10, 10)]
    assert sent(50) == [(0, 5000), (0, 5000), (40, 80), (0, 10), (10, 10)]


def test_a_short_budget_gives_some_journals_whole_lines_and_not_each_a_part(folders, write):
    for name in "abc":
        write(f"{name}/{JOURNAL}", bytes(999) + b"\n")

    found = folders.follow({"a": {}, "b": {}, "c": {}}, budget=2000)

    assert sorted(len(journal.data) for (journal,) in found.values()) == [0, 1000, 1000]


def test_many_folders_are_followed_at_once(folders, write):
    for number in range(450):
        write(f"jobs/{number}/{LOG}", f"....{number}".encode())

    found = folders.follow({f"jobs/{number}": {LOG: 4} for number in range(450)})

    assert [int(log.data) for (log,) in found.values()] == list(range(450))


def test_following_ignores_odd_names_links_and_pipes(folders, write, home):
    write(f"elsewhere/{LOG}", b"private")
    for name in ("0001/log-a b.txt", "0001/log-.txt", "x\n9 */log-0.txt", "0001/other", "0002/log-0.txt/inner"):
        write(f"a/starts/{name}", b"junk")
    (home / "a" / LOG).symlink_to(home / "elsewhere" / LOG)
    (home / "a/starts/0003").symlink_to(home / "elsewhere/starts/0001")
    os.mkfifo(home / "a" / JOURNAL)
    (home / "b").mkdir()
    (home / "b/starts").symlink_to(home / "elsewhere/starts")

    assert folders.follow({"a": {"' junk": 1}, "b": {}}) == {"a": [], "b": []}


def test_one_folder_cannot_flood_the_answer(folders, write, monkeypatch):
    monkeypatch.setattr(growth, "FILES_PER_KIND", 5)
    for start in range(20):
        write(f"a/starts/{start:04d}/log-0.txt", b"x")
    write(f"a/{RESULT}", bytes(1 << 20))
    write(f"b/{LOG}", b"heard")

    found = folders.follow({"a": {}, "b": {}}, budget=1 << 20)

    assert len(found["a"]) == 6
    assert found["b"] == [Growth(LOG, 0, 5, b"heard")]


def test_reading_gives_a_head_or_a_tail_and_none_for_a_missing_file(folders, write):
    write("a/it's $(a) -file", b"0123456789")
    write("a/empty", b"")

    assert folders.read("a", "it's $(a) -file", 4) == b"0123"
    assert folders.read("a", "it's $(a) -file", 4, tail=True) == b"6789"
    assert folders.read("a", "it's $(a) -file", 99, tail=True) == b"0123456789"
    assert folders.read("a", "empty", 4) == b""
    assert folders.read("a", "missing", 4) is None


def test_reading_follows_no_link_and_waits_on_no_pipe(folders, write, home):
    write("elsewhere/file", b"private")
    (home / "a").mkdir()
    (home / "a/link").symlink_to(home / "elsewhere/file")
    (home / "a/through").symlink_to(home / "elsewhere")
    os.mkfifo(home / "a/pipe")

    assert [folders.read("a", path, 99) for path in ("link", "through/file", "pipe")] == [None] * 3


@pytest.mark.parametrize("path", ["../b/file", "/file", "x/../../b/file", "", "x//y", "nul\0", "\ud800"], ids=ascii)
def test_a_path_outside_the_folder_is_refused(folders, tmp_path, path):
    with pytest.raises(Refused, match="inside the job folder"):
        folders.read("a", path, 1)
    with pytest.raises(Refused, match="inside the job folder"):
        folders.fetch("a", path, tmp_path / "target", 1)


@pytest.mark.parametrize(
    ("partial", "size", "expected"),
    [(b"", 0, b""), (b"", 4, b"0123"), (b"ab", 10, b"ab23456789"), (b"abcd", 4, b"abcd"), (b"too long", 2, b"01")],
)
def test_fetching_appends_up_to_the_size(folders, write, tmp_path, partial, size, expected):
    write("a/model", b"0123456789")
    (tmp_path / "target").write_bytes(partial)

    folders.fetch("a", "model", tmp_path / "target", size)

    assert (tmp_path / "target").read_bytes() == expected


@pytest.mark.parametrize(("path", "size"), [("missing", 0), ("model", 11), ("model", -1), ("model", 10**17)])
def test_fetching_refuses_a_file_that_is_missing_or_short(folders, write, tmp_path, path, size):
    write("a/model", b"0123456789")

    with pytest.raises(Refused, match=path):
        folders.fetch("a", path, tmp_path / "target", size)


@pytest.mark.parametrize(("path", "size"), [("../b/file", 1), ("model", -1)])
def test_a_fetch_that_fails_its_check_leaves_the_target_alone(folders, tmp_path, path, size):
    (tmp_path / "begun").write_bytes(b"kept")

    for target in ("begun", "new/target"):
        with pytest.raises(Refused):
            folders.fetch("a", path, tmp_path / target, size)

    assert (tmp_path / "begun").read_bytes() == b"kept"
    assert not (tmp_path / "new").exists()


def test_small_files_are_fetched_into_a_new_folder(folders, write, tmp_path):
    write("a/model", b"0123")

    folders.fetch_all("a", [("model", tmp_path / "new/target", 4)])

    assert (tmp_path / "new/target").read_bytes() == b"0123"


def test_removing_takes_only_the_folder_and_can_be_repeated(folders, write, home):
    write("jobs/a/locked/file", b"")
    write("jobs/b/file", b"kept")
    (home / "jobs/a/link").symlink_to(home / "jobs/b")
    (home / "jobs/a/locked").chmod(0o500)

    folders.remove("jobs/a")
    folders.remove("jobs/a")

    assert sorted(path.name for path in (home / "jobs").rglob("*")) == ["b", "file"]


def test_a_folder_that_holds_the_home_is_not_removed(folders, home):
    with pytest.raises(Refused, match="home"):
        folders.remove(str(home.parent))

    assert home.exists()
