"""Ranges, and the headers that keep a browser from running a download."""

import io
import zipfile

import pytest
from django.http import HttpResponse
from playwright.sync_api import sync_playwright

from jobs import inert, storage
from jobs.models import Examination
from tests import programs
from tests.cli.serving import Server, add_artifact, print_to_log
from tests.people import upload

PAGE = b"<html><script>alert(1)</script></html>"


@pytest.fixture
def job(alice):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as project:
        project.writestr("train.py", "print(1)\n")
    job = alice.submit(script=upload("project.zip", archive.getvalue()), files=upload("page.html", PAGE))
    add_artifact(job, PAGE, "page.html", "file")
    print_to_log(job, PAGE)
    return job


def files(person, job):
    shared = [f"jobs/{job.pk}/artifacts/page.html", f"jobs/{job.pk}/log"]
    own = [f"jobs/{job.pk}/project", f"jobs/{job.pk}/inputs/{job.inputs.get(name='page.html').pk}"]
    return [*((person.api, f"/api/v1/{path}") for path in shared), *((person.browser, f"/{p}") for p in shared + own)]


def test_every_file_is_served_by_range(alice, job):
    for client, path in files(alice, job):
        first = client.get(path)
        data, etag = first.getvalue(), first["ETag"]
        size = len(data)
        assert (first["Accept-Ranges"], int(first["Content-Length"])) == ("bytes", size)
        parts = {"0-0": (0, 1), "3-9": (3, 10), "5-": (5, size), "-4": (size - 4, size), "-9999": (0, size)}
        for asked, (start, stop) in (parts | {f"2-{'9' * 25}": (2, size)}).items():
            part = client.get(path, headers={"Range": f"bytes={asked}", "If-Range": etag})
            assert (part.status_code, part.getvalue()) == (206, data[start:stop]), (path, asked)
            assert part["Content-Range"] == f"bytes {start}-{stop - 1}/{size}"
            assert int(part["Content-Length"]) == stop - start
        for asked in (f"{size}-", "-0", f"{'9' * 25}-"):
            refused = client.get(path, headers={"Range": f"bytes={asked}"})
            assert (refused.status_code, refused["Content-Range"]) == (416, f"bytes */{size}")
            assert b"lies outside" in refused.content and "Content-Disposition" not in refused
        head = client.head(path)
        assert (head.getvalue(), int(head["Content-Length"]), head["ETag"]) == (b"", size, etag)
        assert client.get(path, headers={"If-None-Match": etag}).status_code == 304


def test_a_range_that_cannot_be_trusted_gets_the_whole(alice, job):
    route = f"/api/v1/jobs/{job.pk}/artifacts/page.html"
    etag = f'"{job.artifacts.get().sha256}"'
    asked = [{"Range": text} for text in ("bytes=0-1,3-4", "bytes=5-2", "bytes=-", "lines=1-2", "bytes=²-", "")]
    asked += [{"Range": "bytes=3-", "If-Range": tag} for tag in ('"old"', f"W/{etag}", "Wed, 21 Oct 2015 07:28:00 GMT")]
    for headers in asked:
        whole = alice.api.get(route, headers=headers)
        assert (whole.status_code, whole.getvalue(), whole["ETag"]) == (200, PAGE, etag), headers


def test_a_log_is_served_as_far_as_it_is_committed(alice, job):
    route = f"/api/v1/jobs/{job.pk}/log"
    before = alice.api.head(route)["ETag"]
    print_to_log(job, b"more")
    with (job.data_folder / "log").open("ab") as log:
        log.write(b"never committed")
    assert alice.api.get(route, headers={"Range": "bytes=-4"}).getvalue() == b"more"
    assert alice.api.get(route, headers={"Range": "bytes=-4", "If-Range": before}).getvalue() == PAGE + b"more"
    assert alice.api.get(f"{route}?offset={len(PAGE)}", headers={"Range": "bytes=1-2"}).getvalue() == b"or"
    for empty in (f"{route}?offset={10**30}", f"/api/v1/jobs/{alice.submit().pk}/log"):
        assert alice.api.get(empty, headers={"Range": "bytes=-4"}).getvalue() == b""


def test_no_download_can_be_run_by_a_browser(staff, alice, job):
    Examination.objects.create(job=job, report=PAGE.decode())
    others = [(alice.browser, f"/jobs/{job.pk}/slowdown"), (alice.api, f"/api/v1/compare/csv?jobs={job.pk}")]
    for client, path in [*files(alice, job), *others, (staff.api, "/api/v1/metrics")]:
        response = client.get(path)
        media, is_saved = response["Content-Type"], response.get("Content-Disposition", "").startswith("attachment;")
        assert response.status_code == 200 and response.getvalue()
        assert media.startswith(("text/plain", "text/csv", "application/octet-stream")), path
        assert is_saved or media.startswith("text/plain"), path
        assert response["Content-Security-Policy"].startswith("sandbox; default-src 'none'"), path
        assert response["X-Content-Type-Options"] == "nosniff"


def test_a_lost_file_is_named_and_headers_tell_a_stranger_nothing(alice, bob, job):
    route = f"/api/v1/jobs/{job.pk}/artifacts/page.html"
    assert bob.api.head(route).status_code == 404
    storage.remove(job.artifacts.get().file.name)
    assert "missing from the portal's storage" in alice.api.get(route).json()["detail"]


@pytest.mark.parametrize(
    ("name", "saved_as"),
    [
        ("../results/a.txt", "a.txt"),
        ('..\\a"\r\n;b:c.txt', ".._a___;b_c.txt"),
        ("photo\u202egpj.exe", "photo_gpj.exe"),
        ("..", "download"),
        ("a" * 500 + ".tar", "a" * 196 + ".tar"),
    ],
)
def test_a_file_is_saved_under_a_harmless_name(name, saved_as):
    assert inert.attachment(HttpResponse(), name)["Content-Disposition"] == f'attachment; filename="{saved_as}"'


@pytest.mark.slow
@pytest.mark.full
def test_a_browser_saves_a_page_that_a_script_wrote_and_shows_a_log_as_text(transactional_db, alice, job):
    with Server() as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=programs.chromium()).new_page(base_url=server.url)
        alerts = []
        page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))
        cookies = alice.browser.cookies.items()
        page.context.add_cookies([{"name": name, "value": each.value, "url": server.url} for name, each in cookies])
        page.goto(f"/jobs/{job.pk}")
        with page.expect_download() as saving:
            page.locator("a[href$='/artifacts/page.html']").first.click()
        assert (saving.value.suggested_filename, saving.value.path().read_bytes()) == ("page.html", PAGE)
        page.goto(f"/jobs/{job.pk}/log")
        assert (page.inner_text("body").strip(), alerts) == (PAGE.decode(), [])
        page.context.browser.close()
