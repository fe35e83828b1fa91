import fcntl
import hashlib
import io
import json
import tarfile

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, connections

from jobs import hints
from jobs.models import Job
from portal.backups import mending, restoring
from portal.management import database
from portal.models import User
from tests.cli.serving import add_artifact
from tests.portal.backups.conftest import lose_everything


@pytest.fixture
def backup(transactional_db, alice, tmp_path):
    """Of a portal that has since been lost."""
    add_artifact(alice.submit(), b"the model")
    call_command("backup", tmp_path / "backup.tar")
    lose_everything()
    return tmp_path / "backup.tar"


def is_untouched(home):
    files = {path.name for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"}
    return files == {"secret-key"} and not User.objects.exists()


def remade(backup, *extra, without="", **header):
    """With checksums that fit."""
    with tarfile.open(backup) as old:
        members = [(each, old.extractfile(each).read()) for each in old if each.name not in ("SHA256SUMS", without)]
    members[0] = members[0][0], json.dumps(json.loads(members[0][1]) | header).encode()
    members += [(member, b"") for member in extra]
    sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {member.name}\n" for member, data in members)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as new:
        for member, data in [*members, (tarfile.TarInfo("SHA256SUMS"), sums.encode())]:
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def test_a_bad_backup_changes_nothing(backup, home, tmp_path):
    whole, link = backup.read_bytes(), tarfile.TarInfo("inputs/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(backup) as archive:
        ends = [1000, len(whole) // 2, archive.getmember("database").offset, archive.getmember("SHA256SUMS").offset]
    strays = ["../outside", f"{tmp_path}/outside", "inputs/../../outside", "inputs/..", "portal.sqlite3", "database"]
    cases = [
        *((data, "not a file that") for data in (b"", b"text" * 500, bytes(2048))),
        *((whole[:end], "is damaged|not a file that") for end in ends),
        (whole.replace(b"the model", b"the modem"), "does not match its checksums"),
        (remade(backup, without="database"), "a part of it is missing"),
        *((remade(backup, member), "which no backup does") for member in (*map(tarfile.TarInfo, strays), link)),
        (remade(backup, format=2), "has format 2"),
        (remade(backup, format="one"), "header cannot be read"),
        (remade(backup, migrations=[["jobs", "9999_later"]]), "A newer gpuportal"),
        (remade(backup, database=({"sqlite", "postgresql"} - {connection.vendor}).pop()), "GPUPORTAL_DATABASE_URL"),
    ]
    for data, said in cases:
        (tmp_path / "bad.tar").write_bytes(data)
        with pytest.raises(CommandError, match=said):
            call_command("restore", tmp_path / "bad.tar")
        assert is_untouched(home) and not (tmp_path / "outside").exists(), said
    assert "is whole" in call_command("restore", backup, "--check")
    assert is_untouched(home)


def test_a_portal_that_runs_or_has_data_is_left_alone(backup, home, monkeypatch):
    def refused(said):
        with pytest.raises(CommandError, match=said):
            call_command("restore", backup)

    with (home / "start.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        refused("Stop it")
    with monkeypatch.context() as patch:
        patch.setattr(hints, "worker_is_alive", lambda: True)
        refused("Stop it")
    if connection.vendor == "postgresql":
        monkeypatch.setattr(restoring, "LEAVING_SECONDS", 0.2)
        other = connections.create_connection("default")
        other.ensure_connection()
        refused("Stop it")
        other.close()
        monkeypatch.undo()
    (home / "artifacts/7").mkdir(parents=True)
    refused("it has .*artifacts/7")
    User.objects.create(username="new")
    refused("has users")
    assert (home / "artifacts/7").exists() and User.objects.get().username == "new"


def test_a_restore_that_fails_is_undone_and_one_that_is_killed_can_be_repeated(backup, home, monkeypatch):
    def killed(*_):
        patch.setattr(restoring._Unpacking, "undo", lambda _: 1 / 0)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(mending, "mend", lambda *_: (home / "no/such").touch())
        with pytest.raises(CommandError, match="Nothing was restored"):
            call_command("restore", backup)
        assert is_untouched(home)
        patch.setattr(mending, "mend", killed)
        with pytest.raises(ZeroDivisionError):
            call_command("restore", backup)
    with pytest.raises(CommandError, match="was cut short"):
        database.migrate()
    with monkeypatch.context() as patch, pytest.raises(CommandError, match="Only an empty portal"):
        patch.setattr(restoring, "_target", lambda: "another database")
        call_command("restore", backup)
    call_command("restore", backup)
    database.migrate()
    assert Job.objects.get().artifacts.get().file.read() == b"the model"


def test_the_secret_key_comes_along_unless_the_administrator_keeps_it(backup, home, settings, tmp_path, monkeypatch):
    def change_key(key):
        settings.SECRET_KEY = key
        lose_everything()

    first = settings.SECRET_KEY
    change_key("a new home's")
    with monkeypatch.context() as patch, pytest.raises(CommandError, match="Unset GPUPORTAL_SECRET_KEY"):
        patch.setenv("GPUPORTAL_SECRET_KEY", settings.SECRET_KEY)
        call_command("restore", backup)
    call_command("restore", backup)
    assert (home / "secret-key").read_text() == first

    settings.SECRET_KEY = first
    call_command("backup", tmp_path / "bare.tar", "--without-key")
    assert first.encode() not in (tmp_path / "bare.tar").read_bytes()
    change_key("another")
    with pytest.raises(CommandError, match="Set GPUPORTAL_SECRET_KEY to that key"):
        call_command("restore", tmp_path / "bare.tar")
    call_command("restore", tmp_path / "bare.tar", "--other-key")
    assert ((home / "secret-key").read_text(), Job.objects.count()) == ("another", 1)
