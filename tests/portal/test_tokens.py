import hashlib
import re
from datetime import timedelta

from django.contrib.sessions.models import Session
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from portal.models import ApiToken
from portal.tokens import actions


def bearer(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def test_a_token_from_the_page_is_shown_once_and_stored_nowhere(alice, bob):
    made = alice.browser.post("/tokens", {"name": "<b>laptop", "days": "7"})
    secret = re.search(r'id="secret">(\w+)<', made.text)[1]
    assert "no-store" in made["Cache-Control"] and "<b>" not in made.text
    stored = [*ApiToken.objects.values(), *(session.get_decoded() for session in Session.objects.all())]
    assert secret not in repr(stored) + alice.page("/tokens") + alice.get("tokens").text
    assert bearer(secret).get("/api/v1/me").json()["token"]["name"] == "<b>laptop"

    reloaded = alice.browser.post("/tokens", {"name": "<b>laptop", "days": "7"})
    assert (reloaded.status_code, "already have" in reloaded.text) == (422, True)
    token = ApiToken.objects.get(name="<b>laptop")
    assert "b>laptop" not in bob.get("tokens").text and "&gt;laptop" not in bob.page("/tokens")
    bob.browser.post(f"/tokens/{token.pk}/revoke")
    assert bob.api.delete(f"/api/v1/tokens/{token.pk}").status_code == 404
    assert Client().get("/tokens").status_code == 302
    assert bearer(secret).get("/api/v1/me").status_code == 200
    alice.browser.post(f"/tokens/{token.pk}/revoke")
    assert bearer(secret).get("/api/v1/me").status_code == 401


def test_a_token_expires_and_cannot_make_one_that_outlasts_it(alice):
    made = alice.api.post("/api/v1/tokens", {"name": "ci", "days": 2}, "application/json").json()
    heir = bearer(made["token"]).post("/api/v1/tokens", {"name": "heir"}).json()
    assert heir["expires"] == made["expires"]
    assert timedelta(hours=47) < ApiToken.objects.get(name="ci").expires - timezone.now() < timedelta(hours=48)
    ApiToken.objects.filter(name="ci").update(expires=timezone.now())
    refused = bearer(made["token"]).get("/api/v1/jobs")
    assert (refused.status_code, "expired on" in refused.json()["detail"]) == (401, True)
    assert alice.api.delete(f"/api/v1/tokens/{heir['id']}").status_code == 204
    listed = [(each["name"], each["expired"], each["current"]) for each in alice.get("tokens").json()]
    assert listed == [("ci", True, False), ("", False, True)]


def test_wrong_names_and_lifetimes_are_refused(alice, monkeypatch):
    for wrong in ({"name": " "}, {"name": "x" * 101}, {"name": "a\x1b"}, {"name": "a\0"}, {"days": 0}, {"days": "1w"}):
        assert alice.api.post("/api/v1/tokens", {"name": "a", **wrong}).json()["errors"].keys() == wrong.keys()
    monkeypatch.setattr(actions, "MOST", 1)
    assert [alice.api.post("/api/v1/tokens", {"name": name}).status_code for name in "ab"] == [201, 422]


def test_polls_note_a_use_once_an_hour(alice):
    def writes():
        with CaptureQueriesContext(connection) as queries:
            alice.get("jobs")
        return sum(not query["sql"].lstrip("(").startswith("SELECT") for query in queries)

    assert [writes(), writes()] == [1, 0]
    ApiToken.objects.update(last_used=timezone.now() - timedelta(minutes=61))
    assert [writes(), writes()] == [1, 0]


def test_tokens_of_the_first_schema_still_work(transactional_db):
    old = MigrationExecutor(connection).migrate([("portal", "0001_initial")]).apps
    user = old.get_model("portal", "User").objects.create(username="early")
    for secret in (b"one", b"two"):
        old.get_model("portal", "ApiToken").objects.create(user=user, digest=hashlib.sha256(secret).hexdigest())
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())
    assert [bearer(secret).get("/api/v1/me").json()["username"] for secret in ("one", "two")] == ["early"] * 2
