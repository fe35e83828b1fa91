import errno
import shutil
import tarfile
import zlib
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from django.utils import timezone

from jobs import disk
from jobs.datasets import checking, keeping
from jobs.models.datasets import Dataset
from tests.datasets.making import add, announce, checked, delete, put, uploaded, zipped

ROWS = b"a,b\r\n1,2\r\n3,4"


def test_an_upload_goes_on_from_what_was_committed(alice):
    announce(alice, "train.csv", ROWS)
    assert put(alice, "train.csv", ROWS[:5])["received"] == 5
    with Dataset.objects.get().upload.open("ab") as file:
        file.write(b"what a crash left")

    assert announce(alice, "train.csv", ROWS, status=200)["received"] == 5
    assert "has 5 bytes" in put(alice, "train.csv", ROWS, status=409)["detail"]
    assert "past the 13 bytes" in put(alice, "train.csv", ROWS, 5, status=413)["detail"]
    assert put(alice, "train.csv", ROWS[5:], 5)["state"] == "checking"

    shown = checked(alice, "train.csv")
    assert (shown["state"], shown["size"], shown["place"]) == ("ready", 13, "train.csv")
    assert Dataset.objects.get().content.read_bytes() == ROWS
    assert "takes no more" in put(alice, "train.csv", b"x", 13, status=409)["detail"]
    assert "give another name" in announce(alice, "train.csv", ROWS, status=409)["detail"]


def test_another_file_of_the_same_name_and_size_is_never_spliced_on(alice):
    other = ROWS.upper()[:5] + b"9" * 8
    add(alice, filename="a.csv", size=13)
    put(alice, "a.csv", ROWS[:5])
    assert "sha256" in put(alice, "a.csv", other[5:], 5, status=422)["detail"]
    assert "another file" in put(alice, "a.csv", other[5:], 5, 409, f"?crc32={zlib.crc32(other[:5])}")["detail"]

    announce(alice, "a.csv", other, status=200)
    assert "another file" in announce(alice, "a.csv", ROWS, status=409)["detail"]
    put(alice, "a.csv", other[5:], 5)
    assert "does not have the SHA-256" in checked(alice, "a.csv")["problem"]
    assert uploaded(alice, "a.csv", other)["state"] == "ready"


@pytest.mark.parametrize("top", ["", "pets/"])
def test_an_archive_is_packed_anew_without_its_top_folder_and_clutter(alice, top):
    files = {f"{top}cats/é 1.jpg": "cat", f"{top}labels.csv": "1", "__MACOSX/._x": "?", f"{top}.DS_Store": "?"}
    shown = uploaded(alice, "Pets.ZIP", zipped(files))
    assert (shown["name"], shown["files"], shown["size"]) == ("Pets", 2, 4)
    with tarfile.open(Dataset.objects.get().content) as archive:
        assert archive.getnames() == ["cats/é 1.jpg", "labels.csv"]
    assert not Dataset.objects.get().upload.exists()
    assert "Pets/cats/é 1.jpg" in alice.page("/datasets")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (zipped({"../x": "1"}), "outside the dataset's folder"),
        (zipped({"x": "0" * 2000}), "more than the 1000 bytes that a dataset may have"),
        (zipped(dict.fromkeys("abc", "")), "more than the 2 files"),
        (zipped({"x": "1"})[:-9], "truncated or corrupt. Pack the dataset again"),
        (b"<html>Sign in</html>", "not an archive"),
    ],
    ids=["escaping", "large", "many", "cut", "html"],
)
def test_a_bad_archive_is_refused_and_not_kept(alice, settings, content, words):
    settings.MAX_DATASET_BYTES, settings.MAX_DATASET_FILES = 1000, 2
    assert words in uploaded(alice, "d.zip", content)["problem"]
    assert not Dataset.objects.get().folder.exists()
    assert words in alice.refusal(datasets="d")


def test_a_zip_that_a_script_reads_itself_is_left_packed(alice):
    content = zipped({"x": "1"})
    assert uploaded(alice, "arrays.npz", content)["size"] == len(content)
    assert uploaded(alice, "raw.zip", content, unpack="false")["name"] == "raw.zip"


def test_a_full_disk_is_named_and_loses_nothing(alice, monkeypatch):
    content = zipped({"x": "1"})
    announce(alice, "d.zip", content)
    put(alice, "d", content[:5])
    full = Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    with monkeypatch.context() as patch:
        patch.setattr(disk, "append", full)
        assert "disk is full" in put(alice, "d", content[5:], 5, status=507)["detail"]
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        assert "0 bytes free" in announce(alice, "e.zip", content, status=507)["detail"]
    put(alice, "d", content[5:], 5)
    with monkeypatch.context() as patch:
        patch.setattr(checking, "_pack", full)
        assert "No space left" in checked(alice, "d")["problem"]
    Dataset.objects.update(touched=timezone.now())
    assert checked(alice, "d")["state"] == "ready"


def test_only_abandoned_uploads_are_swept(alice, home):
    uploaded(alice, "ready.csv", ROWS)
    for name in ("old.csv", "new.csv"):
        announce(alice, name, ROWS)
        put(alice, name, ROWS[:5])
    Dataset.objects.exclude(name="new.csv").update(touched=timezone.now() - timedelta(days=8))
    keeping.sweep()
    assert [row.name for row in Dataset.objects.all()] == ["new.csv", "ready.csv"]
    assert set(home.glob("datasets/*")) == {row.folder for row in Dataset.objects.all()}


def test_a_dataset_is_its_owners_alone_and_its_name_stays_text(alice, bob):
    name = '<b>"R&D" 50%'
    uploaded(alice, "x.csv", ROWS, name=name)
    assert "<b>" not in alice.page("/datasets") + alice.page("/jobs/new")
    assert bob.get("datasets").json() == {"items": [], "count": 0}
    assert bob.get(f"datasets/{name}").status_code == bob.browser.get(f"/datasets/uploads/{name}").status_code == 404
    put(bob, name, b"x", status=404)
    delete(bob, name, 404)
    assert "You have no dataset" in bob.refusal(datasets=name)


def test_bad_fields_are_named(alice):
    for status, fields, words in [
        (422, {}, "Give one of these"),
        (422, {"filename": "x", "size": 0}, "is empty"),
        (413, {"filename": "x", "size": 2**40}, "past the 50 GB"),
        (422, {"filename": "x", "size": 1, "place": "../x"}, "inside the script's working folder"),
        (422, {"filename": "x", "size": 1, "name": "a/b"}, "no /"),
        (422, {"path": "/data"}, "needs a cluster"),
        (422, {"path": "/my data", "cluster": "practice-slurm"}, "with a space"),
        (422, {"path": "~/d", "cluster": "practice-htcondor", "on_nodes": "true"}, "another home"),
        (422, {"address": "example.org/x"}, "begins with a scheme"),
        (422, {"address": "ftp://example.org/x"}, "must begin with one of"),
        (422, {"address": "https://example.org/x/"}, "not of a folder"),
        (422, {"address": "https://example.org/x.zip", "unpack": "true"}, "only with “filename”"),
    ]:
        assert words in add(alice, status, **fields)["detail"]
