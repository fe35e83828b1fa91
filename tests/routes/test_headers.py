"""The answers that the walk does not reach."""

from django.test import Client

from tests.routes import headers


def test_error_pages_and_the_admin_site_have_every_header(staff, settings, monkeypatch):
    def broken(*_):
        raise RuntimeError

    monkeypatch.setattr("jobs.hints.worker_is_alive", broken)
    page, user = {"Accept": "text/html"}, f"/admin/portal/user/{staff.user.pk}"
    answers = [
        (400, Client().get("/jobs", headers={"Host": "elsewhere.invalid"})),
        (403, Client(enforce_csrf_checks=True).post("/sign-in")),
        (404, Client().get("/nothing")),
        (413, staff.browser.post("/jobs/new", CONTENT_LENGTH=str(2**40), headers=page)),
        (500, Client(raise_request_exception=False).get("/healthz")),
        *((200, staff.browser.get(path)) for path in ("/admin/", "/admin/portal/user/", f"{user}/change/")),
        (200, staff.browser.get("/admin/password_change/")),
    ]
    settings.MAX_STRANGER_REQUESTS = 0
    answers.append((429, Client().get("/sign-in", headers=page)))
    for status, answer in answers:
        assert (answer.status_code, answer["Content-Type"]) == (status, "text/html; charset=utf-8")
        assert list(headers.faults(answer.request["PATH_INFO"], answer, answer.text)) == []


def test_static_files_have_the_policy_too():
    answer = Client().head("/static/icon.svg")
    assert (answer.status_code, "default-src 'none'" in answer["Content-Security-Policy"]) == (200, True)
