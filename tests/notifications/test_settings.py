"""The page, the API and the admin's list of hosts."""

import html
import re

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from jobs import notifications
from jobs.models.notifications import AllowedHost, Delivery, Destination
from jobs.notifications import destinations


def press(me, path="", **fields):
    return html.unescape(me.person.browser.post(f"/notifications{path}", fields, follow=True).text)


def test_an_address_is_taken_as_people_paste_it(me):
    pasted = {
        "\ufeff ada@Example.Invalid\r\n": "ada@example.invalid",
        "Lovelace, Ada <ada+gpu@example.invalid>": "ada+gpu@example.invalid",
        "mailto:o'hara@bücher.invalid": "o'hara@xn--bcher-kva.invalid",
    }
    assert [me.mailbox(text)["to"] for text in pasted] == list(pasted.values())
    assert len(me.person.get("notifications").json()["destinations"]) == 1


def test_bad_input_is_refused_by_field_and_changes_nothing(me):
    before = me.mailbox()
    for address in (
        "",
        "ada",
        "a@b.invalid, c@d.invalid",
        "a@b.invalid\nBcc: c",
        "é@b.invalid",
        "a@..",
        "a\0@b.invalid",
    ):
        assert list(me.post(status=422, kind="email", address=address)["errors"]) == ["address"], address
    for field, value in {"kind": "fax", "name": "n" * 101, "events": ["failed", "exploded"]}.items():
        fields = {"kind": "email", "address": "new@example.invalid", field: value}
        assert list(me.post(status=422, **fields)["errors"]) == [field]
    assert "hush" not in str(me.post(status=422, **{"https://hooks.example.invalid/hush": ""}))
    assert list(me.post(f"/{before['id']}", 422)["errors"]) == ["events"]
    assert me.person.get("notifications").json()["destinations"][0].items() <= before.items()
    assert 'value="ada@"' in press(me, kind="email", address="ada@")


def test_events_are_chosen_by_page_and_api(me):
    route = f"/{me.mailbox()['id']}"
    assert me.post(route, 200, events="held, failed")["events"] == ["failed", "held"]
    assert me.post(route, 200, events=[])["events"] == []
    assert re.findall(r'value="(\w+)" checked', press(me, f"{route}/events", events=["sign_in"])) == ["sign_in"]
    assert "Choose from" in press(me, f"{route}/events", events=["exploded"])


def test_the_page_shows_a_signing_secret_once_and_an_address_never(me):
    assert "there is none yet" in me.person.page("/notifications")
    AllowedHost.objects.create(host="hooks.example.invalid")
    fields = {"kind": "json", "address": "https://hooks.example.invalid/hush", "name": "<b>lab</b>"}
    added, refused, later = press(me, **fields), press(me, **fields), me.person.page("/notifications")
    assert destinations.signing_secret(Destination.objects.get()) in added
    assert "You have this webhook already" in refused
    assert "whsec_" not in refused + later and "hush" not in added + refused + later and "<b>" not in later


def test_webhooks_and_tests_are_limited(me):
    AllowedHost.objects.create(host="hooks.example.invalid")
    for number in range(destinations.MOST_WEBHOOKS):
        last = destinations.add(me.person.user.pk, "slack", f"https://hooks.example.invalid/{number}")
    assert "the most" in me.post(status=422, kind="slack", address="https://hooks.example.invalid/x")["detail"]
    for _ in range(destinations.TESTS_AN_HOUR):
        destinations.send_test(last)
    assert "is removed" in press(me, f"/{last.pk}/remove")
    assert "the most" in press(me, f"/{last.pk - 1}/test")


def test_destinations_and_deliveries_are_their_owners_alone(me, bob, staff, smtp):
    number = me.mailbox()["id"]
    me.post(f"/{number}/test", 202)
    route = f"/api/v1/notifications/destinations/{number}"
    for method, path in (("POST", route), ("POST", f"{route}/test"), ("DELETE", route)):
        assert [client.generic(method, path).status_code for client in (Client(), bob.api, staff.api)] == [
            401,
            404,
            404,
        ]
    for path in (f"/notifications/{number}/{button}" for button in ("events", "test", "remove")):
        assert [client.post(path).status_code for client in (Client(), bob.browser, staff.browser)] == [302, 404, 404]
    for other in (bob, staff):
        assert "alice@" not in other.page("/notifications") + other.get("notifications").text
        assert other.get("notifications/deliveries").json() == {"items": [], "count": 0}
    assert bob.browser.get("/admin/jobs/allowedhost/").status_code == 302
    assert Delivery.objects.get().state == "pending"


def test_the_page_takes_a_fixed_number_of_queries_and_polls_only_while_something_waits(me, smtp):
    me.mailbox()
    job, counts = me.person.submit(), []
    for _ in range(3):
        notifications.tell_owner(job, "Hello.")
        with CaptureQueriesContext(connection) as queries:
            poll = re.search(r'hx-get="([^"]+)', me.person.page("/notifications"))[1]
        counts.append(len(queries))
    assert len(set(counts)) == 1 and me.person.browser.get(poll).status_code == 204
    me.send()
    assert "hx-get" not in me.person.page(poll) and me.person.page(poll).count(">Sent<") == 3


def test_staff_allow_a_host_by_its_name_alone(staff):
    def add(host, **fields):
        fields = {"host": host, "port": 443, "scheme": "https", **fields}
        return staff.browser.post("/admin/jobs/allowedhost/add/", fields).status_code == 302

    assert not any(map(add, ["https://hooks.example.invalid", "example.invalid/x", "*", "*.invalid", "a.invalid:443"]))
    assert not add("*.example.invalid", is_internal="on")
    assert add("Hooks.Example.Invalid") and add("*.example.invalid") and not add("hooks.example.invalid.")
