from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from portal.models import ApiToken, SignInLink, User
from portal.views import signin


def test_the_api_takes_a_right_token_and_no_session(alice):
    for client in (Client(headers={"Authorization": "Bearer wrong"}), alice.browser):
        assert client.get("/api/v1/jobs").status_code == 401


def test_refusals_share_one_body(alice):
    job = alice.submit()
    answers = [
        Client().get("/api/v1/jobs"),
        alice.get("usage"),
        alice.get("jobs/"),
        alice.get("jobs/x"),
        alice.get("jobs/" + "9" * 30),
        alice.get(f"jobs/{job.pk}/artifacts/model.tar.gz"),
        alice.api.post(f"/api/v1/jobs/{job.pk}/interrupt"),
        alice.send(arguments="x" * 3_000_000),
        alice.get("jobs?limit=0"),
        alice.get("jobs?state=asleep"),
        alice.api.post("/api/v1/jobs", "x", content_type="multipart/form-data"),
        alice.api.put("/api/v1/jobs"),
    ]
    assert [answer.status_code for answer in answers] == [401, 403, 404, 404, 404, 404, 409, 413, 422, 422, 422, 405]
    assert all(answer.json().keys() == {"detail", "errors"} and answer.json()["detail"] for answer in answers)


def test_a_link_signs_in_once(alice):
    link, first, second = signin.new_link(alice.user), Client(), Client()
    assert first.head(link).status_code == 405
    assert first.get(link, follow=True).redirect_chain == [("/jobs", 302)]
    assert second.get(link).status_code == 403
    assert second.get("/jobs").status_code == 302


def test_a_link_expires_and_is_replaced(alice):
    old, new = signin.new_link(alice.user), signin.new_link(alice.user)
    assert Client().get(old).status_code == 403
    SignInLink.objects.update(created=timezone.now() - timedelta(days=2))
    assert Client().get(new).status_code == 403


def test_secrets_are_not_stored_and_die_with_their_user(alice):
    token, link = ApiToken.issue(alice.user), signin.new_link(alice.user)
    assert token not in repr(list(ApiToken.objects.values()))
    User.objects.update(is_active=False)
    assert (alice.get("jobs").status_code, Client().get(link).status_code) == (401, 403)


@pytest.mark.parametrize("by_link", [True, False])
def test_a_password_is_replaced_by_link_or_with_the_old_one(registered, by_link):
    user, client = User.objects.create_user("user", password="forgotten one"), Client()
    client.get(signin.new_link(user)) if by_link else client.force_login(user)
    client.post("/password", {"new_password1": "a new phrase", "new_password2": "a new phrase"})
    assert Client().login(username="user", password="a new phrase") == by_link


def test_pages_allow_nothing_inline_or_from_elsewhere(alice):
    policy = alice.browser.get("/jobs")["Content-Security-Policy"]
    assert {source for rule in policy.split("; ") for source in rule.split()[1:]} == {"'self'", "'none'"}


def test_a_poll_without_a_session_reloads_its_page(registered):
    assert Client().get("/jobs/1/live", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_not_healthy_without_a_worker(db):
    assert Client().get("/healthz").status_code == 503
