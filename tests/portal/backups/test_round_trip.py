import errno
import json
import os
import signal
import subprocess
import tarfile

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from clusters import leases
from clusters.models import Account, Checkup
from jobs import actions, storage
from jobs.models import Artifact, Blob, Job
from jobs.models.datasets import Dataset
from jobs.secrets import vault
from portal.backups import saving
from tests.cli.serving import add_artifact, change, print_to_log
from tests.portal.backups.conftest import lose_everything
from workers import transfers


def meanwhile(monkeypatch, work):
    """Between the database's snapshot and the first file."""
    snapshot = saving._snapshot

    def followed(copy):
        taken = snapshot(copy)
        work()
        return taken

    monkeypatch.setattr(saving, "_snapshot", followed)


def take_over(run):
    for pk, link in run.links.items():
        link.lease = leases.acquire(pk)
        assert link.lease


def send(person, first, data):
    headers = {"Content-Range": f"bytes {first}-{first + len(data) - 1}/10"}
    route = f"/api/v1/datasets/data/content?crc32={Dataset.objects.get().crc32}"
    response = person.api.put(route, data, "application/octet-stream", headers=headers)
    assert response.status_code < 300, response.content


def test_a_job_that_went_on_during_and_after_the_backup_catches_up(run, alice, home, tmp_path, monkeypatch):
    vault.put(alice.user.pk, "TOKEN", "not a real one")
    Checkup.objects.create(account=Account.objects.first())
    assert alice.api.post("/api/v1/datasets", {"name": "data", "filename": "data.bin", "size": 10}).status_code == 201
    send(alice, 0, b"0123")
    deleted = alice.submit()
    print_to_log(deleted, b"gone\n")
    change(deleted, state="failed")
    deleted.submissions.update(closed=True)
    run.checkpoint(2)
    transfers.fetch(run.link, run.follow().artifacts.get(epoch=2).pk)  # it has come, and is not yet verified

    def go_on():
        run.print(b"during\n")
        run.say("epoch", epoch=2, position=2, metrics={"loss": 0.5})
        run.checkpoint(3)
        assert run.sync(rounds=1).artifacts.get(epoch=1).stage == "pruned"
        send(alice, 4, b"45")
        actions.delete(deleted.pk)

    meanwhile(monkeypatch, go_on)
    backup = tmp_path / "backup.tar"
    call_command("backup", backup)
    assert backup.stat().st_mode & 0o777 == 0o600
    (tmp_path / "opened").mkdir()
    subprocess.run(
        f"tar -xf {backup} && sha256sum --quiet -c SHA256SUMS", shell=True, cwd=tmp_path / "opened", check=True
    )
    run.print(b"after\n")
    run.finish()
    lose_everything()

    call_command("restore", backup)
    assert (run.log, run.get("metrics").json(), run.offered()) == (b"before\n", {"loss": [[1, 1]]}, [])
    assert (Job.objects.get().checkpoint_epoch, Checkup.objects.count()) == (None, 0)
    assert vault.read(alice.user.pk, ["TOKEN"]) == {"TOKEN": "not a real one"}
    assert {path.stat().st_mode & 0o077 for path in home.rglob("*") if path.suffix != ".lock"} == {0}
    send(alice, 4, b"456789")
    assert Dataset.objects.get().upload.read_bytes() == b"0123456789"

    take_over(run)
    assert run.sync(rounds=1).state == "succeeded"
    assert (run.log, run.offered()) == (b"before\nduring\nafter\n", ["model.tar.gz", 3, 2])
    assert run.get("metrics").json() == {"loss": [[1, 1], [2, 0.5]]}
    later = alice.submit()
    assert later.pk > run.job_id and later.inputs.get().blob.path.read_bytes() == b"print('hello')\n"


def test_files_that_the_portal_has_lost_are_named_and_done_without(run, tmp_path):
    model = add_artifact(run.job, b"model")
    storage.local(model.file.name).write_bytes(b"rotten")
    os.truncate(run.job.data_folder / "log", 3)
    run.job.series.get().path.unlink()
    with pytest.raises(CommandError, match=r"(?s)all but these.*model\.tar\.gz.*/log.*series") as raised:
        call_command("backup", tmp_path / "backup.tar")
    assert raised.value.returncode == 3
    lose_everything()
    call_command("restore", tmp_path / "backup.tar")
    assert (run.log, run.get("metrics").json(), run.offered()) == (b"bef", {}, [1])
    assert Artifact.objects.get(pk=model.pk).stage == "unusable" and not storage.local(model.file.name).exists()


def test_a_backup_appears_whole_or_not_at_all(transactional_db, alice, tmp_path, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = tmp_path / "backups"
    with pytest.raises(CommandError, match="No backup was made: No such file"):
        call_command("backup", folder / "backup.tar")
    folder.mkdir()
    faults = {"No space left": full, "interrupted": lambda: signal.raise_signal(signal.SIGTERM)}
    for said, fault in (faults | {"is not replaced": lambda: (folder / "backup.tar").write_text("mine")}).items():
        assert list(folder.iterdir()) == []
        with monkeypatch.context() as patch, pytest.raises(CommandError, match=said):
            meanwhile(patch, fault)
            call_command("backup", folder / "backup.tar")
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]

    call_command("backup", tmp_path / "backup.tar")
    with tarfile.open(tmp_path / "backup.tar") as archive:
        header = json.load(archive.extractfile(archive.next()))
    assert (header["format"], header["database"]) == (1, connection.vendor)


def test_a_backup_leaves_room_on_its_disk(run, tmp_path, monkeypatch):
    (folder := tmp_path / "backups").mkdir()
    monkeypatch.setattr(saving, "RESERVE_BYTES", 1 << 60)
    with pytest.raises(CommandError, match="too little room"):
        call_command("backup", folder)
    assert list(folder.iterdir()) == []


def test_an_upload_that_never_came_is_no_loss(run, tmp_path):
    Blob.objects.create(sha256="a" * 64, size=1)
    assert saving.save(tmp_path / "backup.tar").damaged == []
