import errno

import pytest

from jobs.models import Job
from tests.people import upload


@pytest.mark.parametrize(
    "where", ["jobs.disk.write_once", "django.core.files.uploadedfile.TemporaryUploadedFile.write"]
)
def test_a_full_disk_is_named_and_makes_no_job(alice, monkeypatch, where):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(where, full)
    assert "disk is full" in alice.refusal(507)
    fields = {"script": upload(), "cluster": "practice-slurm", "pools": "normal"}
    response = alice.browser.post("/jobs/new", fields)
    assert (response.status_code, Job.objects.count()) == (507, 0)
    assert "disk is full" in response.text
