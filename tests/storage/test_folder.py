import errno
import importlib.util
import os
import re
from pathlib import Path

import pytest

from jobs import storage
from portal.settings.storage import _bucket

WHOLE = {"URL": "http://127.0.0.1:9", "BUCKET": "artifacts", "ACCESS_KEY": "a", "SECRET_KEY": "b"}


@pytest.fixture
def source(home, tmp_path):
    (tmp_path / "part").write_bytes(b"model")
    return tmp_path / "part"


def test_a_kept_file_is_linked_private_and_flushed(source, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    for _ in range(2):  # as after a crash before its row was written
        kept = storage.local(storage.keep("1/model", source))
    assert kept.samefile(source) and kept.stat().st_mode & 0o777 == 0o600
    assert {kept.stat().st_ino, kept.parent.stat().st_ino} <= {*flushed}
    assert list(kept.parent.iterdir()) == [kept]


def test_without_links_it_is_copied_and_a_failure_leaves_the_old_one(source, monkeypatch):
    def fail(number):
        def call(*_):
            raise OSError(number, os.strerror(number))

        return call

    monkeypatch.setattr(Path, "hardlink_to", fail(errno.EXDEV))
    kept = storage.local(storage.keep("1/model", source))
    source.write_bytes(b"other")
    monkeypatch.setattr(os, "fsync", fail(errno.ENOSPC))
    with pytest.raises(OSError, match="No space"):
        storage.keep("1/model", source)
    assert [path.read_bytes() for path in kept.parent.iterdir()] == [b"model"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"URL": "", "SECRET_KEY": ""}, "also needs GPUPORTAL_S3_URL, GPUPORTAL_S3_SECRET_KEY."),
        ({"URL": "127.0.0.1"}, "GPUPORTAL_S3_URL must be"),
        ({"BUCKET": "s3://artifacts"}, "GPUPORTAL_S3_BUCKET must be"),
        ({"PREFIX": "a/../b"}, "GPUPORTAL_S3_PREFIX must be"),
        ({"CA_FILE": "/no/such/file"}, "not a file"),
        ({}, "needs the extra “s3”"),
    ],
)
def test_half_a_bucket_stops_the_portal_from_starting(monkeypatch, changes, said):
    for name, value in (WHOLE | changes).items():
        monkeypatch.setenv(f"GPUPORTAL_S3_{name}", value)
    assert changes or _bucket()["BUCKET"] == "artifacts"
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(SystemExit, match=re.escape(said)):
        _bucket()
