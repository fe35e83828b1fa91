"""Campus sign-in against the real oidc-provider."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import rsa
from django.test import Client
from joserfc.jwk import RSAKey
from playwright.sync_api import sync_playwright

from clusters.models import AuditEntry
from portal.campus import provider, trips
from portal.models import CampusIdentity, User
from portal.views import signin
from tests import programs
from tests.cli.serving import Server
from tests.people import Person
from tests.signin.campus import DISCOVERY, who

pytestmark = pytest.mark.slow
NEW_PASSWORD = {"new_password1": "a new phrase", "new_password2": "a new phrase"}


def refusal(answer, status):
    assert (answer.status_code, who(answer)) == (status, ""), answer.text
    return answer.text


def test_the_subject_decides_who_someone_is(campus):
    first = campus.sign_in("1", "ada")
    assert (first.url, who(first)) == ("/jobs", "ada")
    assert who(campus.sign_in("1", "lovelace")) == "ada"
    user = User.objects.get()
    assert (user.is_staff, user.has_usable_password()) == (False, False)

    CampusIdentity.objects.update(issuer="https://earlier.example.invalid")
    assert who(campus.sign_in("1", "other")) == "other"


@pytest.mark.parametrize(("existing", "name"), [("admin", "admin"), ("Ada", "ada"), ("nobody", "Ádmin")])
def test_a_matching_name_or_address_takes_nobody_over(campus, existing, name):
    local = User.objects.create_user(existing, "ada@example.edu", is_staff=True)
    asked = campus.sign_in(name=name, email="ada@example.edu", email_verified=True)
    assert (asked.url, who(asked), User.objects.count()) == ("/campus/confirm", "", 1)
    expected = f"{name.lower().replace('á', 'a')}-2"
    assert f"<strong>{expected}</strong>" in asked.client.get(asked.url).text
    assert who(asked.client.post(asked.url, {"subject": "1"})) == who(campus.sign_in(name=name)) == expected
    assert list(User.objects.filter(is_staff=True)) == [local]


def test_the_name_comes_from_the_chosen_claim(campus):
    campus.configure(NAME_CLAIM="eppn")
    assert who(campus.sign_in(eppn="Ada@example.edu")) == "ada@example.edu"


def test_a_local_user_links_their_campus_account_with_their_password(campus):
    person = Person("old", password="the old phrase")
    assert "/campus/link" in person.page("/password")
    assert campus.sign_in(client=person.browser, start="/campus/link").url == "/campus/confirm"
    assert "<strong>ada</strong>" in person.page("/campus/confirm")
    for wrong in ({"subject": "1"}, {"subject": "1", "password": "x"}, {"subject": "2", "password": "the old phrase"}):
        person.browser.post("/campus/confirm", wrong)
    assert not CampusIdentity.objects.exists()
    person.browser.post("/campus/confirm", {"subject": "1", "password": "the old phrase"})
    assert "ada signs you in as old" in person.page("/password")
    assert who(campus.sign_in()) == "old"

    assert "to another campus account" in campus.sign_in("2", client=person.browser, start="/campus/link").text
    assert "already linked to the user old" in campus.sign_in(client=Person("b").browser, start="/campus/link").text
    assert CampusIdentity.objects.count() == 1


def test_linking_needs_the_same_user_throughout_and_a_form_of_ours(campus):
    assert Client().get("/campus/link").url == "/sign-in?next=/password"
    first, second = Person("first"), Person("second")
    back = campus.visit(first.browser.get("/campus/link").url, {"sub": "1"})
    first.browser.force_login(second.user)
    assert first.browser.get(back).status_code == 400

    browser = Client(enforce_csrf_checks=True)
    browser.force_login(second.user)
    campus.sign_in(client=browser, start="/campus/link")
    assert browser.post("/campus/confirm", {"subject": "1"}).status_code == 403
    assert Client().post("/campus/confirm", {"subject": "1"}).status_code == 400
    assert not CampusIdentity.objects.exists()


def test_staff_remove_a_link_and_the_staff_status_that_came_by_it(campus):
    campus.configure(STAFF_GROUPS="ops")
    campus.sign_in(groups=["ops"])
    page = f"/admin/portal/campusidentity/{CampusIdentity.objects.get().pk}/delete/"
    Person("staff", is_staff=True).browser.post(page, {"post": "yes"})
    assert not CampusIdentity.objects.exists()
    assert not User.objects.get(username="ada").is_staff
    assert AuditEntry.objects.get().action == "unlink-campus"


def test_only_the_chosen_groups_get_in_each_time(campus):
    campus.configure(GROUPS="cn=gpu,ou=groups; lab", GROUPS_CLAIM="realm_access.roles")
    assert "not in a group" in refusal(campus.sign_in(realm_access={"roles": ["cn=gpu", "laboratory"]}), 403)
    assert not User.objects.exists()
    assert who(campus.sign_in(realm_access={"roles": ["cn=gpu,ou=groups"]})) == "ada"
    refusal(campus.sign_in(), 403)


def test_only_a_verified_address_of_the_chosen_domain_gets_in(campus):
    campus.configure(MAIL_DOMAINS="example.edu")
    assert "verified mail address at example.edu" in refusal(campus.sign_in(email="ada@example.edu"), 403)
    assert who(campus.sign_in(email="ada@Example.edu", email_verified=True)) == "ada"


def test_the_staff_group_takes_away_only_what_it_gave(campus):
    def is_staff_with(*groups):
        campus.sign_in(groups=groups)
        return User.objects.get().is_staff

    campus.configure(GROUPS="lab", STAFF_GROUPS="ops")
    assert [is_staff_with(group) for group in ("ops", "lab", "ops", "left")] == [True, False, True, False]
    User.objects.update(is_staff=True)
    assert [is_staff_with("ops"), is_staff_with("lab")] == [True, True]


def test_a_deactivated_user_stays_out(campus):
    browser = campus.sign_in().client
    User.objects.update(is_active=False)
    assert browser.get("/jobs").status_code == 302
    assert "deactivated" in refusal(campus.sign_in(name="renamed"), 403)
    assert User.objects.count() == 1


def test_a_campus_user_gets_a_password_only_by_a_link(campus):
    browser = campus.sign_in().client
    assert "ask staff for a one-time link" in browser.get("/password").text
    assert browser.post("/password", NEW_PASSWORD).status_code == 403
    browser.get(signin.new_link(User.objects.get()))
    browser.post("/password", NEW_PASSWORD)
    assert User.objects.get().check_password("a new phrase")


def test_next_stays_on_this_site(campus):
    def after(wanted):
        return campus.sign_in(start=f"/campus/sign-in?{urlencode({'next': wanted})}").url

    assert 'href="/campus/sign-in?next=%2Fjobs%3Fa%3D1%26b"' in Client().get("/sign-in?next=/jobs%3Fa=1%26b").text
    assert after("/jobs/7?all&q=é") == "/jobs/7?all&q=%C3%A9"
    for wanted in ("https://example.invalid/", "//example.invalid", "///example.invalid", "tokens", "/" + "x" * 5000):
        assert after(wanted) == "/jobs"
    assert after("/\\example.invalid\r\n") == "/%5Cexample.invalid%0D%0A"


def test_a_trip_begins_under_the_public_name(campus):
    moved = Client().get("/campus/sign-in?next=/tokens", headers={"Host": "localhost"}).url
    assert moved == "http://testserver/campus/sign-in?next=%2Ftokens&moved=1"
    asked = parse_qs(urlsplit(Client().get(moved, headers={"Host": "localhost"}).url).query)
    assert (asked["redirect_uri"], asked["code_challenge_method"]) == (["http://testserver/campus/callback"], ["S256"])


def test_an_answer_works_once_and_only_in_the_browser_that_asked(campus, monkeypatch):
    browser, other = Client(), Client()
    tabs = [campus.visit(browser.get("/campus/sign-in").url, {"sub": "1", "preferred_username": "ada"}) for _ in "abc"]
    other.get("/campus/sign-in")
    for path in (tabs[0], "/campus/callback", "/campus/callback?state=é%00&error=access_denied"):
        assert "has expired" in refusal(other.get(path), 400)
    other.cookies.load({name: each.value for name, each in browser.cookies.items()})
    assert [browser.get(tab).status_code for tab in (tabs[0], tabs[1], tabs[0])] == [302, 302, 400]
    refusal(other.get(tabs[0]), 400)
    monkeypatch.setattr(trips, "SECONDS", 0)
    refusal(other.get(tabs[2]), 400)


@pytest.mark.parametrize(("altered", "status"), [({"nonce": "another"}, 502), ({"code_challenge": "a" * 43}, 400)])
def test_a_code_from_another_trip_is_refused(campus, altered, status):
    browser = Client()
    refusal(browser.get(campus.visit(browser.get("/campus/sign-in").url, {"sub": "1"}, **altered)), status)


def test_an_answer_that_does_not_verify_signs_nobody_in(campus):
    other_key = RSAKey.import_key(rsa.generate_private_key(65537, 2048).public_key()).as_dict(kid="only")
    changes = {"/jwks": {"keys": [other_key]}, "/me": {"sub": "2"}, "/token": {"id_token": "a.b.c"}}
    for path, fields in changes.items():
        campus.change({path: {"fields": fields}})
        assert "could not be verified" in refusal(campus.sign_in(), 502), path
    assert not User.objects.exists()


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [("access_denied", 403, "was cancelled"), ("invalid_scope", 502, "invalid_scope"), ("server_error", 503, "Try")],
)
def test_the_providers_refusal_is_told_in_our_words(campus, error, status, words):
    page = refusal(campus.sign_in(error=error, error_description="Call this number"), status)
    assert words in page
    assert "Call this number" not in page


def test_a_provider_that_is_down_or_hangs_is_named(campus, monkeypatch):
    campus.change({"/token": {"status": 503}})
    assert "is not answering" in refusal(campus.sign_in(), 503)
    monkeypatch.setattr(provider, "TIMEOUT_SECONDS", 0.01)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        campus.configure(ISSUER=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "is not answering" in refusal(Client().get("/campus/sign-in"), 503)
        silent.listen()
        assert "is not answering" in refusal(Client().get("/campus/sign-in"), 503)


def test_only_so_many_requests_wait_for_the_provider(campus, monkeypatch):
    monkeypatch.setattr(provider, "_turns", turns := threading.BoundedSemaphore(1))
    with turns:
        assert "is not answering" in refusal(Client().get("/campus/sign-in"), 503)
    refusal(campus.sign_in(error="access_denied"), 403)
    assert who(campus.sign_in()) == "ada"


def test_a_wrong_setting_is_named(campus, caplog):
    campus.configure(CLIENT_SECRET="not the secret")
    assert "client id and secret" in refusal(campus.sign_in(), 502)
    assert "invalid_client" in caplog.text
    assert "not the secret" not in caplog.text
    issuers = {f"{campus.issuer}/": "calls itself by another", f"{campus.issuer}/realm": "not an OpenID provider"}
    for issuer, words in (issuers | {campus.issuer.replace("http:", "https:"): "trusted TLS"}).items():
        campus.configure(ISSUER=issuer)
        assert words in refusal(Client().get("/campus/sign-in"), 502)
    campus.configure()
    for change in (
        {"status": 200},
        {"fields": {"authorization_endpoint": "javascript:1"}},
        {"fields": {"jwks_uri": 1}},
    ):
        campus.change({DISCOVERY: change})
        assert "not an OpenID provider" in refusal(Client().get("/campus/sign-in"), 502)


def test_the_secret_is_sent_as_the_provider_wants_it(campus):
    campus.sign_in()
    only_post = {"fields": {"token_endpoint_auth_methods_supported": ["client_secret_post"]}}
    assert campus.change({DISCOVERY: only_post}) == "header"
    assert (who(campus.sign_in()), campus.change({})) == ("ada", "body")


def test_a_browser_links_an_account_signs_in_with_it_and_outlasts_the_rate_limit(transactional_db, campus, settings):
    def browse(url, link):
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=programs.chromium()).new_page(base_url=url)
            faults = []
            page.on(
                "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
            )
            page.goto(link)
            page.goto("/password")
            page.get_by_role("link", name="Link Example ID").click()
            page.get_by_label("Claims").fill('{"sub": "1", "preferred_username": "ada"}')
            page.get_by_role("button", name="Go on").click()
            page.get_by_role("button", name="Link account").click()
            page.get_by_text("now signs you in as old").wait_for()
            page.context.clear_cookies(domain="127.0.0.1")
            page.goto("/tokens")
            assert page.get_by_label("Password").count() == 0
            page.get_by_role("link", name="Sign in with Example ID").click()
            page.wait_for_url("/tokens")
            assert "old" in page.get_by_role("banner").inner_text()

            page.goto("/jobs")
            page.wait_for_load_state()
            settings.MAX_REQUESTS = 0
            with page.expect_response(lambda response: response.status == 429):
                pass
            page.locator("#offline").wait_for()
            settings.MAX_REQUESTS = 1000
            page.locator("#offline").wait_for(state="hidden")
            assert "Too many" not in page.content()
            return faults

    settings.PASSWORD_SIGN_IN, settings.ALLOWED_HOSTS = False, ["127.0.0.1"]
    # Playwright runs an event loop, beside which Django allows no query.
    with Server() as server, ThreadPoolExecutor() as thread:
        settings.PUBLIC_URL = server.url
        wanted = {"redirect_uris": [f"{server.url}/campus/callback"]}
        client = requests.post(f"{campus.issuer}/reg", json=wanted, timeout=30).json()
        campus.configure(CLIENT_ID=client["client_id"], CLIENT_SECRET=client["client_secret"], TITLE="Example ID")
        assert thread.submit(browse, server.url, signin.new_link(User.objects.create_user("old"))).result() == []
    assert CampusIdentity.objects.get().user.username == "old"
