import errno
import hashlib
import io
import tarfile

import pytest

from gpuportal.runner import archive
from jobs import actions, disk
from jobs.models import Artifact
from workers import housekeeping


def test_a_checkpoint_is_offered_while_the_job_runs_once_it_has_verified(run, alice):
    run.say("start")
    run.checkpoint(5)
    job = run.follow()
    route = f"jobs/{job.pk}/artifacts/checkpoint-000005-0001.tar"
    assert (job.checkpoint_epoch, alice.get(route).status_code) == (None, 404)

    job = run.sync()
    assert (job.state, job.checkpoint_epoch) == ("running", 5)
    data = alice.get(route).getvalue()
    assert alice.get(f"jobs/{job.pk}/artifacts").json()[0]["sha256"] == hashlib.sha256(data).hexdigest()
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert archive.getnames() == ["000005-0001/manifest.json", "000005-0001/weights"]
        assert archive.extractfile("000005-0001/weights").read() == b"wwwww"
    assert not job.artifacts.get().staging.exists()


def test_a_checkpoint_that_was_never_announced_is_found_by_its_resume(run):
    run.checkpoint(3, announced=False)
    run.say("resumed", 2, name="000003-0001", epoch=3, position=3, size=3)
    assert run.sync().checkpoint_epoch == 3


def test_a_corrupt_checkpoint_is_never_offered_and_holds_nothing_up(run):
    run.checkpoint(1)
    (run.checkpoint(2) / "weights").write_bytes(b"xx")
    run.finish()
    job = run.sync()
    assert (job.state, job.checkpoint_epoch) == ("succeeded", 1)
    assert run.events("notice") == ["checkpoint-000002-0001.tar was not synced. weights does not match its checksum."]


def test_damage_on_the_way_is_mended_by_another_fetch(run):
    weights = run.checkpoint(2) / "weights"
    weights.write_bytes(b"xx")
    assert run.sync(rounds=1).checkpoint_epoch is None
    weights.write_bytes(b"ww")
    assert run.sync(rounds=1).checkpoint_epoch == 2


@pytest.mark.parametrize("path", ["../../outside", "/outside", "link", "", "a\0", 7, ["a"]])
def test_a_manifest_reaches_nothing_outside_its_checkpoint(run, path):
    run.write("outside", b"w")
    (run.checkpoint(1, listed_as=path) / "link").symlink_to(run.folder / "outside")
    assert run.sync().artifacts.get().stage == Artifact.Stage.UNUSABLE


def test_a_full_disk_only_delays_the_model(run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run.finish()
    with monkeypatch.context() as patch:
        patch.setattr(disk, "flush", full)
        job = run.sync(rounds=5)
    assert job.state == "syncing"
    assert "No space left" in job.artifacts.get().problem
    assert run.sync().state == "succeeded"


def test_deleting_leaves_no_file_at_either_end(run, home):
    run.print(b"text")
    run.checkpoint(1)
    run.finish()
    job = run.sync()
    job.submissions.update(closed=True)
    link, folder = run.link, run.folder
    actions.delete(job.pk)
    housekeeping.do_due(link)
    assert not folder.exists()
    assert [path for path in home.rglob("*") if path.is_file() and "inputs" not in path.parts] == []


@pytest.mark.parametrize("names", [[], ["spec.json"]])
def test_an_empty_model_is_named_at_the_top_of_the_page(run, tmp_path, names):
    archive.pack({name: run.folder / name for name in names}, tmp_path / "packed")
    run.finish(archive=(tmp_path / "packed").read_bytes())
    assert run.sync().state == "succeeded"
    assert ("model.tar.gz</code> is empty" in run.page()) == (not names)
