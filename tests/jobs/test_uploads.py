import hashlib
import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import blobs
from jobs.models import Blob, Job
from tests.people import upload
from workers import tasks

FORM = {"cluster": "practice-htcondor", "pools": ["gpulab"]}


def tickets(page, field):
    return [html.unescape(ticket) for ticket in re.findall(rf'name="kept_{field}" value="([^"]+)"', page)]


@pytest.mark.parametrize("name", ["my model, v2.py", "données.py", "-rf.py", "$(id) 100%.py", "it's;<b>.py", "train"])
def test_a_name_stays_as_it_was(alice, name):
    assert alice.submit(script=upload(name)).entry == name


def test_a_name_is_as_its_owner_would_type_it(alice):
    assert alice.submit(script=upload("cafe\u0301 %22x%22.py")).entry == 'café "x".py'


def test_a_name_that_no_disk_takes_is_refused(alice):
    assert "255 bytes" in alice.refusal(script=upload("é" * 200 + ".py"))


def test_two_files_of_one_name_are_refused_unless_they_are_the_same(alice):
    assert "named “train.py”" in alice.refusal(files=[upload(content="other")])
    assert alice.submit(files=[upload()]).inputs.count() == 1


def test_content_is_stored_once(alice, bob):
    first, second = alice.submit(), bob.submit(script=upload("other.py"))
    assert first.code_hash == second.code_hash == Blob.objects.get().pk == hashlib.sha256(upload().read()).hexdigest()
    assert alice.submit(files=[upload("lib.py")]).code_hash != first.code_hash


def test_each_limit_is_stated_in_its_refusal(alice, settings):
    settings.MAX_SCRIPT_BYTES, settings.MAX_UPLOAD_BYTES, settings.MAX_UPLOAD_FILES = 1024, 2**20, 3
    assert "a script may have 1 kB" in alice.refusal(413, script=upload(content="#" * 1025))
    assert "“b” is too large" in alice.refusal(413, files=[upload(name, bytes(600_000)) for name in "ab"])
    assert "may have 3" in alice.refusal(413, files=[upload(name) for name in "abc"])
    assert Blob.objects.count() == 0
    assert alice.submit(script=upload(content="#" * 1024), files=[upload("a", bytes(2**20 - 1024))])


def test_a_refused_form_keeps_everything(alice, settings):
    settings.MAX_UPLOAD_BYTES = 1000
    entered = {**FORM, "pools": ["backfill", "ospool"], "arguments": "--note '<b>'", "gpus": "99", "name": "mine"}
    files = [upload("a.csv", "1"), upload("huge.bin", bytes(2000)), upload("b.csv", "2")]
    refused = alice.browser.post("/jobs/new", {**entered, "script": upload(), "files": files})
    page = refused.text
    assert refused.status_code == 413
    assert "huge.bin” is too large" in page
    assert "at most 2 GPUs" in page
    assert "--note &#x27;&lt;b&gt;&#x27;" in page
    assert re.findall(r'name="pools" value="(\w+)"[^>]* checked', page) == ["backfill", "ospool"]

    kept = {"kept_script": tickets(page, "script"), "kept_files": tickets(page, "files")}
    alice.browser.post("/jobs/new", {**entered, **kept, "gpus": "1", "files": [upload("b.csv", "new")]})
    stored = {file.name: file.blob.path.read_bytes() for file in Job.objects.get(name="mine").inputs.all()}
    assert stored == {"train.py": upload().read(), "a.csv": b"1", "b.csv": b"new"}


def test_a_kept_file_serves_only_its_owner(alice, bob):
    ticket = tickets(alice.page("/jobs/new?example"), "script")
    assert "not yours" in bob.browser.post("/jobs/new", {**FORM, "kept_script": ticket}).text
    assert not Job.objects.exists()


def test_the_sweep_takes_only_what_nobody_uses(alice):
    used = alice.submit().inputs.get().blob
    ticket = tickets(alice.page("/jobs/new?example"), "script")
    unused = Blob.objects.exclude(pk=used.pk).get()
    blobs.sweep()
    assert unused.path.exists()

    Blob.objects.update(touched=timezone.now() - timedelta(days=2))
    tasks.sweep()
    assert (used.path.exists(), unused.path.exists()) == (True, False)
    assert "no longer stored" in alice.browser.post("/jobs/new", {**FORM, "kept_script": ticket}).text
