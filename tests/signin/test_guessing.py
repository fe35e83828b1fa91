"""Wrong passwords, links and tokens. No Redis runs here, so the process counts by itself."""

import re
import time

import pytest
from django.test import Client, RequestFactory

from portal.models import User
from portal.throttling import addresses, guesses
from portal.views import signin
from tests.people import Person

RIGHT = "the right phrase"


@pytest.fixture(autouse=True)
def ada(db, settings):
    settings.SIGN_IN_TRIES, settings.SIGN_IN_TRIES_PER_NAME, settings.SIGN_IN_TRIES_PER_ADDRESS = 2, 4, 5
    return Person("ada", password=RIGHT, is_staff=True)


def attempt(password="wrong", name="ada", address=1, path="/sign-in", browser=None):
    fields = {"username": name, "password": password}
    return (browser or Client()).post(path, fields, REMOTE_ADDR=f"192.0.2.{address}")


def statuses(answers):
    return [answer.status_code for answer in answers]


@pytest.mark.parametrize("path", ["/sign-in", "/admin/login/"])
def test_too_many_wrong_passwords_stop_that_address_for_a_while(path, monkeypatch):
    assert statuses(attempt(path=path) for _ in range(3)) == [200, 200, 429]
    refused = attempt(RIGHT, " \N{FULLWIDTH LATIN SMALL LETTER A}da")
    assert (refused.status_code, 0 < int(refused["Retry-After"]) <= 900) == (429, True)
    assert "Try again in 15 minutes" in refused.text
    assert attempt(RIGHT, address=2, path=path).status_code == 302

    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + int(refused["Retry-After"]))
    assert attempt(RIGHT, path=path).status_code == 302


def test_right_passwords_are_not_counted():
    assert statuses(attempt(RIGHT) for _ in range(7)) == [302] * 7


def test_one_address_cannot_try_many_names_nor_use_up_a_name():
    assert statuses(attempt(name=f"name{number}") for number in range(6)) == [200] * 5 + [429]
    for _ in range(10):
        attempt(address=2)
    assert attempt(RIGHT, address=3).status_code == 302


def test_many_addresses_lock_out_neither_a_known_browser_nor_a_link(ada):
    User.objects.create_user("bob", password=RIGHT)
    known, bobs, linked = attempt(RIGHT).client, attempt(RIGHT, "bob").client, Client()
    assert statuses(attempt(address=number) for number in range(5)) == [200] * 4 + [429]
    assert linked.get(signin.new_link(ada.user)).status_code == 302
    for browser in (known, linked):
        browser.post("/sign-out")
    assert statuses(attempt(RIGHT, browser=each) for each in (bobs, Client(), known, linked)) == [429, 429, 302, 302]
    assert statuses(attempt(browser=known) for _ in range(3)) == [200, 200, 429]


def test_answers_do_not_tell_which_names_exist():
    User.objects.create_user("off", password="wrong", is_active=False)

    def seen(name, address):
        answers = [attempt(name=name, address=address) for _ in range(3)]
        return [(answer.status_code, re.sub(r'value="[^"]*"', "", answer.text)) for answer in answers]

    assert seen("ada", 1) == seen("nobody", 2) == seen("off", 3)


def test_guesses_under_way_count_already():
    request = RequestFactory().post("/sign-in")
    with guesses.at_sign_in(request, "ada"), guesses.at_sign_in(request, "ada"), pytest.raises(guesses.TooMany):
        guesses.at_sign_in(request, "ada").__enter__()


@pytest.mark.parametrize("path", ["/password", "/admin/password_change/"])
def test_the_old_password_cannot_be_guessed_from_a_session(ada, path):
    new = {"new_password1": "a new phrase", "new_password2": "a new phrase"}
    answers = [ada.browser.post(path, {"old_password": old, **new}) for old in ("a", "b", RIGHT)]
    assert statuses(answers) == [200, 200, 429]
    assert User.objects.get().check_password(RIGHT)


def test_wrong_links_and_tokens_are_throttled_and_right_ones_go_on(ada):
    assert statuses(Client().get("/sign-in/wrong") for _ in range(6)) == [403] * 5 + [429]
    answers = [Client().get("/api/v1/me", headers={"Authorization": f"Bearer {number}"}) for number in range(6)]
    assert statuses(answers) == [401] * 5 + [429]
    assert "does not know this token" in answers[-1].json()["detail"]
    assert int(answers[-1]["Retry-After"]) > 0
    assert statuses([ada.get("me"), Client().get(signin.new_link(ada.user))]) == [200, 302]
    assert Client().post("/sign-in", {"username": "ada", "password": RIGHT}).status_code == 302


def test_with_passwords_off_a_link_is_the_way_in(ada, settings):
    settings.PASSWORD_SIGN_IN = False
    for path in ("/sign-in", "/admin/login/"):
        assert 'type="password"' not in Client().get(path).text
        assert attempt(RIGHT, path=path).status_code == 403
    browser = Client()
    browser.get(signin.new_link(ada.user))
    assert browser.get("/admin/").status_code == 200
    assert "does not use passwords" in browser.get("/password").text
    assert browser.post("/password", {"new_password1": "a phrase!", "new_password2": "a phrase!"}).status_code == 403


def test_the_admin_site_tells_a_user_why_it_asks_again():
    assert "is for staff" in Person("bob").browser.get("/admin/", follow=True).text


@pytest.mark.parametrize(
    ("deployed", "forwarded", "address"),
    [
        (False, "192.0.2.1", "127.0.0.1"),
        (True, "192.0.2.9, 192.0.2.1", "192.0.2.1"),
        (True, "::ffff:192.0.2.1", "192.0.2.1"),
        (True, "2001:db8:0:1:2:3:4:5", "2001:db8:0:1::/64"),
        (True, "192.0.2.9, nonsense", "127.0.0.1"),
        (True, "", "127.0.0.1"),
    ],
)
def test_only_a_deployments_proxy_is_believed(settings, deployed, forwarded, address):
    settings.DEPLOYED = deployed
    assert addresses.of(RequestFactory().get("/", headers={"X-Forwarded-For": forwarded})) == address
