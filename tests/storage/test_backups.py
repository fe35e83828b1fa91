"""Backups of a portal whose artifacts are in a bucket."""

import io

import pytest
from django.core.management import CommandError, call_command

from jobs import storage
from portal.backups import mending
from tests.cli.serving import add_artifact
from tests.portal.backups.conftest import lose_everything, ready  # noqa: F401

pytestmark = pytest.mark.slow


def test_artifacts_go_from_a_bucket_into_a_backup_and_back(transactional_db, store, alice, tmp_path, monkeypatch):
    job, path = alice.submit(), tmp_path / "backups"
    path.mkdir()
    names = [add_artifact(job, name.encode(), name).file.name for name in ("lost", "spared")]
    call_command("move_artifacts")
    with store.away(), pytest.raises(CommandError, match="No backup was made: The artifact store cannot be reached"):
        call_command("backup", path)
    call_command("backup", path)
    (backup,) = path.iterdir()

    lose_everything()
    store.object(names[0]).delete()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(mending, "mend", lambda *_: 1 / 0)
        call_command("restore", backup)
    assert store.names() == [names[1]]
    storage.upload(names[1], io.BytesIO(b"of a later job"))
    call_command("restore", backup)
    assert store.names() == names and not storage.local(names[0]).exists()
    assert [alice.get(f"jobs/{job.pk}/artifacts/{name}").getvalue() for name in names] == [b"lost", b"spared"]
