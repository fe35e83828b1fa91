"""What is fetched, kept and removed, at both ends."""

import re
import shutil

import pytest

from gpuportal.schedulers.values import Cause
from jobs.models import Artifact, Job
from tests.people import upload
from tests.workers.conftest import checksum
from workers import browsing, transfers


def name(epoch):
    return f"checkpoint-{epoch:06d}-0001.tar"


@pytest.mark.job(keep_checkpoints=2)
def test_pruning_spares_the_newest_the_pinned_and_the_needed(run, home, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        for epoch in range(1, 9):
            run.checkpoint(epoch, needs=["000002-0001"] * (epoch > 2))
            run.sync(rounds=1)
            if epoch == 4:
                run.post(f"artifacts/{name(4)}/pin", 204)
    assert run.offered() == [8, 7, 4, 2]
    assert sorted(path.name for path in home.glob("artifacts/*/*")) == [name(epoch) for epoch in (2, 4, 7, 8)]
    assert run.get(f"artifacts/{name(5)}").status_code == 404
    assert "pruned" in run.post(f"artifacts/{name(5)}/pin", 404)["detail"]

    run.keep_house()
    assert [path.name for path in (run.folder / "keep").iterdir()] == ["000004-0001"]
    assert run.person.api.delete(f"/api/v1/jobs/{run.job_id}/artifacts/{name(4)}/pin").status_code == 204
    run.keep_house()
    run.checkpoint(9, needs=["000002-0001"])
    run.sync()
    assert (run.offered(), list((run.folder / "keep").iterdir())) == ([9, 8, 2], [])


@pytest.mark.job(keep_checkpoints=2)
def test_nothing_is_pruned_for_a_checkpoint_that_does_not_verify(run):
    for epoch in (1, 2):
        run.checkpoint(epoch)
    for epoch in (3, 4):
        (run.checkpoint(epoch) / "weights").write_bytes(b"x" * epoch)
    run.sync()
    assert run.offered() == [2, 1]


def test_a_job_from_before_pruning_keeps_everything(run):
    Job.objects.update(keep_checkpoints=None)
    for epoch in range(1, 8):
        run.checkpoint(epoch)
    run.sync(rounds=1)
    assert len(run.offered()) == 7


def test_the_page_lists_the_newest_and_the_pinned(run):
    for epoch in range(1, 13):
        run.checkpoint(epoch)
    run.follow()
    run.post(f"artifacts/{name(2)}/pin", 204)
    assert re.findall(r"Checkpoint, epoch (\d+)", run.page()) == [*map(str, range(12, 4, -1)), "2"]
    assert "Show 3 more" in run.page()
    assert run.person.page(f"/jobs/{run.job_id}?all").count("Checkpoint, epoch") == 12


def test_one_that_the_runner_pruned_first_is_no_fault(run):
    shutil.rmtree(run.checkpoint(1))
    run.sync(rounds=5)
    run.say("pruned", name="000001-0001")
    run.finish()
    assert (run.sync().state, run.events("notice")) == ("succeeded", [])


def test_a_large_checkpoint_is_marked_while_it_comes(run, monkeypatch):
    monkeypatch.setattr("workers.transfers.UNMARKED_BYTES", 1)
    run.checkpoint(2)
    run.sync()
    assert (run.folder / "keep/000002-0001").exists()
    run.keep_house()
    assert not (run.folder / "keep/000002-0001").exists()


@pytest.mark.job(sync_checkpoints="last")
def test_only_the_last_and_the_pinned_come_back_if_so_chosen(run):
    for epoch in (1, 2, 3):
        run.checkpoint(epoch)
    assert run.sync().checkpoint_epoch is None
    assert [row["synced"] for row in run.get("checkpoints").json()] == [False] * 3
    run.post(f"artifacts/{name(1)}/pin", 204)
    run.finish()
    run.leave(Cause.EXITED)
    assert run.offered() == ["model.tar.gz", 3, 1]
    run.keep_house()
    assert "checkpoints/000002-0001" in run.sent.kept_because


def succeed(run, **files):
    """`files` tells for each whether it is in the archive."""
    run.print(b"text")
    run.checkpoint(1)
    for path in files:
        run.write(f"work/0001/{path}", b"data")
    listed = [{"path": path, "size": 4, "mtime": 1, "packed": packed} for path, packed in files.items()]
    run.write("starts/0001/files.json", {"format": 1, "files": listed})
    run.finish()
    return run.sync()


def test_a_folder_goes_once_its_job_has_left_and_all_of_it_is_here(run):
    succeed(run, weights=True)
    run.keep_house()
    assert run.folder.exists()
    run.leave(Cause.EXITED)
    run.keep_house()
    assert not run.folder.exists()
    assert run.offered() == ["model.tar.gz", 1]


def test_other_nodes_logs_and_runner_files_do_not_keep_a_folder(run):
    succeed(run, weights=True)
    for name in ("starts/0001/node-1.txt", "work/0001.node1.runner/plan"):
        run.write(name, b"more")
    run.leave(Cause.EXITED)
    run.keep_house()
    assert not run.folder.exists()


@pytest.mark.parametrize(
    "left",
    [
        "work/0001/cache",
        "work/0001/weights",
        "work/0002/weights",
        "notes.txt",
        "starts/0001/log-0.txt",
        "checkpoints/9-9/w",
    ],
)
def test_a_folder_with_anything_else_stays_until_its_owner_says(run, alice, left):
    succeed(run, weights=True)
    run.write(left, b"more")
    run.leave(Cause.EXITED)
    run.keep_house()
    assert run.folder.exists()
    assert f"did not come back: {left}." in alice.page(f"/jobs/{run.job_id}")
    assert alice.api.delete(f"/api/v1/jobs/{run.job_id}/files").status_code == 204
    run.keep_house()
    assert not run.folder.exists()


def test_a_folder_that_a_job_moved_from_goes_once_its_files_are_replaced(run):
    run.say("start")
    run.write("work/0001/history.csv", b"1")
    run.post("pause")
    run.leave()
    old = run.folder
    run.post("resume", cluster="practice-htcondor")
    run.submit()
    run.keep_house()
    assert old.exists()
    run.write("starts/0002/files.json", {"files": [{"path": "history.csv", "size": 2, "packed": True}]})
    run.finish(2)
    run.leave(Cause.EXITED)
    run.keep_house()
    assert not old.exists()


def test_no_job_keeps_another_from_its_transfers(run, alice):
    for epoch in (1, 2, 3):
        run.checkpoint(epoch)
    run.follow()
    Artifact.objects.filter(epoch=3).update(needs=["000001-0001"])
    busy = alice.submit(cluster="practice-slurm")
    Job.objects.update(state="running")
    for epoch in range(11, 20):
        busy.artifacts.create(submission=busy.submissions.get(), kind="checkpoint", name=name(epoch), epoch=epoch)
    assert [Artifact.objects.get(pk=pk).epoch for pk in transfers.due(run.link)[:6]] == [1, 19, 3, 18, 2, 17]


def test_a_resume_keeps_a_folder_that_was_about_to_go(run):
    run.finish(exit_code=1, model=None)
    (run.folder / "starts/0001/model.tar.gz").unlink()
    run.leave(Cause.EXITED)
    run.post("resume")
    run.keep_house()
    assert run.folder.exists()
    assert run.person.api.delete(f"/api/v1/jobs/{run.job_id}/files").status_code == 409


def test_a_failed_job_returns_what_it_wrote(run):
    run.write("starts/0001/outputs.tar.gz", b"archive")
    run.finish(exit_code=1, model=None, outputs=checksum(b"archive"))
    assert run.sync().state == "failed"
    assert run.get("artifacts/outputs-1.tar.gz").getvalue() == b"archive"


def listing(run):
    browsing.refresh(run.link, [run.job_id])
    return {item["path"]: item["copy"] for item in run.get("files").json()["items"]}


def test_a_file_that_was_left_behind_can_be_fetched_whatever_its_name(run, alice):
    path = "out/<b>é $(id) 'a\"\n.txt"
    succeed(run, **{path: False})
    run.leave(Cause.EXITED)
    assert run.get("files").json() == {"items": [], "more": False, "seen": None}
    assert listing(run) == {path: None}
    assert "<b>é" not in alice.page(f"/jobs/{run.job_id}/files")
    for wrong in ("../../spec.json", "/etc/passwd", "out"):
        run.post("files", 404, path=wrong)
    asked = run.post("files", path=path)
    run.sync()
    assert listing(run)[path]["state"] == "ready"
    response = run.get(f"artifacts/{asked['name']}")
    assert (response.getvalue(), response["Content-Type"]) == (b"data", "application/octet-stream")


@pytest.mark.parametrize("reply", [checksum(b"now"), {"error": "It is gone."}, checksum(b"odd")])
def test_a_running_job_hands_over_its_file(run, reply):
    run.say("start")
    run.write("starts/0001/files.json", {"files": [{"path": "a.csv", "size": 1}, {"path": "../x"}, 7]})
    run.follow()
    assert listing(run) == {"a.csv": None}
    run.post("files", path="a.csv")
    run.sync()
    (request,) = (run.folder / "requests").iterdir()
    assert (request.read_text(), listing(run)["a.csv"]["state"]) == ('{"path": "a.csv"}', "fetching")
    run.write(f"replies/{request.stem}", b"now")
    run.write(f"replies/{request.name}", reply)
    run.sync()
    assert run.offered() == (["file-1-a.csv"] if reply == checksum(b"now") else [])
    assert listing(run)["a.csv"]["state"] != "fetching"
    run.keep_house()
    assert [*run.folder.glob("re*/*")] == []


@pytest.mark.job(files=[upload("w.h5", b"AAAA")])
@pytest.mark.parametrize(("content", "stays"), [(b"AAAA", False), (b"BBBB", True)])
def test_a_file_counts_as_an_upload_only_by_its_checksum(run, content, stays):
    succeed(run)
    run.write("work/0001/w.h5", content)
    run.leave(Cause.EXITED)
    run.keep_house()
    assert run.folder.exists() == stays


def test_a_marker_does_not_outlast_its_transfer_when_the_job_is_continued(run, monkeypatch):
    monkeypatch.setattr("workers.transfers.UNMARKED_BYTES", 0)
    run.checkpoint(1)
    run.leave(Cause.TIME)
    run.submit()
    run.keep_house()
    assert list((run.folder / "keep").iterdir()) == []


def test_a_file_left_on_a_former_cluster_can_be_fetched(run):
    run.say("start")
    run.write("work/0001/left.bin", b"123")
    run.post("pause")
    run.leave()
    former = run.link
    run.post("resume", cluster="practice-htcondor")
    run.submit()
    browsing.refresh(former, [run.job_id])
    assert list(listing(run)) == ["left.bin"]
    run.post("files", path="left.bin")
    run.sync()
    assert run.get("artifacts/file-1-left.bin").getvalue() == b"123"


def test_a_file_that_cannot_be_had_does_not_hold_up_a_pause(run):
    path = "/".join(["a" * 200] * 20) + "/" + "b" * 70
    run.say("start")
    run.write("starts/0001/files.json", {"files": [{"path": path}]})
    run.follow()
    listing(run)
    run.post("files", path=path)
    run.post("pause")
    assert run.leave().state == "paused"


def test_what_cannot_be_fetched_is_refused_at_once(run):
    succeed(run, **{"a.txt": False, "lat\udce9.txt": False})
    run.leave(Cause.EXITED)
    listing(run)
    assert "not UTF-8" in run.post("files", 409, path="lat\ufffd.txt")["detail"]
    run.person.api.delete(f"/api/v1/jobs/{run.job_id}/files")
    assert run.get("files").json()["items"] == []
    run.post("files", 404, path="a.txt")
