"""Only the receivers that these tests start are contacted. Other names are refused before any lookup."""

import json
import re
import threading
import time

import pytest

from jobs import notifications
from jobs.models import Job
from jobs.models.notifications import AllowedHost, Delivery, Destination
from tests.receivers import SECRET_PATH, Receiver
from tests.stack.harness import ROOT
from workers.notifying import payloads, webhooks


def test_the_signature_is_that_of_standard_webhooks():
    example = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330)
    signed = payloads.signature(*example, b'{"test": 2432232314}')
    assert signed["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_json_arrives_signed_as_the_docs_say(me, receiver):
    secret = me.webhook(receiver)["secret"]
    job = me.person.submit(name="résumé")
    notifications.tell_owner(job, "Paused for maintenance.")
    assert me.send()[0]["state"] == "sent"
    (post,) = receiver.posts
    example = {}
    exec(re.search("```python(.*?)```", (ROOT / "docs/notifications.md").read_text(), re.DOTALL)[1], example)
    is_genuine = example["is_genuine"]
    assert is_genuine(secret, post.headers, post.body) and not is_genuine(secret, post.headers, post.body + b" ")
    assert (post.path, post.headers["Host"]) == (SECRET_PATH, f"127.0.0.1:{receiver.port}")
    assert (post.json["type"], post.json["data"]["job"]["name"]) == ("job.staff", "résumé")
    assert post.json["url"] == f"https://gpu.example.invalid/jobs/{job.pk}"


def test_users_text_stays_text_in_slack(me, receiver):
    me.webhook(receiver, "slack")
    job = me.person.submit()
    Job.objects.update(name="<!channel> @here <https://eve.invalid|x> *b*")
    notifications.tell_owner(job, "eve.invalid " + "<&" * 700)
    me.send()
    sent = receiver.posts[0].json
    link, *rest = (block["text"] for block in sent["blocks"])
    assert sent["text"] == f"<https://gpu.example.invalid/jobs/{job.pk}|Job {job.pk} has a note from staff>"
    assert link["text"] == f"*{sent['text']}*"
    assert all(text["type"] == "plain_text" and "<" not in text["text"] and len(text["text"]) <= 3000 for text in rest)
    assert rest[0]["text"] == "&lt;!channel&gt; @here &lt;https://eve.invalid|x&gt; *b*"
    assert rest[1]["text"].endswith(";…")


def test_no_host_is_allowed_at_first(me):
    refusal = me.post(status=422, kind="slack", address="https://hooks.example.invalid/hush-hush")["detail"]
    assert "may not go to https://hooks.example.invalid. Ask" in refusal


def test_only_what_staff_allow_is_saved(me):
    AllowedHost.objects.create(host="hooks.example.invalid")
    AllowedHost.objects.create(host="*.chat.invalid")
    for start in [
        *("https://hooks.example.invalid.other.invalid", "https://xhooks.example.invalid", "https://xchat.invalid"),
        *("http://hooks.example.invalid", "https://hooks.example.invalid:8443", "https://hooks.example.invalid:0"),
        *("https://hooks.example.invalid@other.invalid", "https://other.invalid\\@hooks.example.invalid"),
        *("https://other.invalid#.chat.invalid", "https://hooks.example.invalid:x", "https://[", "https://"),
        *("ftp://hooks.example.invalid", "hooks.example.invalid", "https://hooks.example.invalid/a\r\nb", ""),
        *("https://hooks.example.invalid/\0", "https://hooks.example.invalid/" + "x" * 2000, "https://.chat.invalid"),
    ]:
        assert "hush" not in json.dumps(me.post(status=422, kind="json", address=f"{start}/hush-hush")), start
    for address in (" HTTPS://Hooks.Example.Invalid.:443/x\r\n", "https://lab.chat.invalid?key=1"):
        assert me.post(kind="json", address=address)["to"] in ("hooks.example.invalid", "lab.chat.invalid")


def test_the_host_is_checked_again_when_sending(me, receiver):
    webhook = me.webhook(receiver)
    AllowedHost.objects.all().delete()
    assert "may not go to" in me.test(webhook)["error"]
    assert receiver.posts == []


def test_a_name_with_a_private_address_must_be_allowed_as_internal(me, receiver):
    AllowedHost.objects.create(host="localhost", port=receiver.port, scheme="http")
    webhook = me.post(kind="json", address=receiver.url.replace("127.0.0.1", "localhost"))
    assert "has a private address" in me.test(webhook)["error"]
    assert receiver.posts == []


def test_a_redirect_is_not_followed(me, receiver):
    receiver.answers += [f"HTTP/1.0 307 Moved\r\nLocation: {receiver.url}\r\n\r\n".encode()]
    assert "Redirects are not followed" in me.test(me.webhook(receiver))["error"]
    assert len(receiver.posts) == 1


def test_https_needs_a_trusted_certificate(me, tls, monkeypatch):
    with Receiver(tls) as receiver:
        webhook = me.webhook(receiver)
        assert me.test(webhook)["state"] == "sent"
        monkeypatch.setenv("SSL_CERT_FILE", "/dev/null")
        assert "certificate that cannot be trusted" in me.test(webhook)["error"]
    assert len(receiver.posts) == 1


@pytest.mark.parametrize("encrypted", [False, True])
def test_an_answer_that_trickles_is_cut_off(me, settings, tls, encrypted):
    def trickle(file):
        while not over.wait(0.02):
            file.write(b"H")

    over, settings.NOTIFY_SECONDS = threading.Event(), 0.4
    with Receiver(tls if encrypted else None) as receiver:
        receiver.answers += [trickle]
        began, delivery = time.monotonic(), me.test(me.webhook(receiver))
        over.set()
    assert "did not answer within" in delivery["error"] and time.monotonic() - began < 10


@pytest.mark.parametrize(("status", "state"), [(b"200", "sent"), (b"404", "failed")])
def test_an_endless_body_is_not_read(me, receiver, settings, status, state):
    def flood(file):
        file.write(b"HTTP/1.0 " + status + b" Words\r\n\r\n")
        while True:
            file.write(b"x" * 65536)

    receiver.answers += [flood]
    began = time.monotonic()
    assert me.test(me.webhook(receiver))["state"] == state
    assert time.monotonic() - began < settings.NOTIFY_SECONDS


def test_the_address_is_in_no_error_log_page_or_row(me, receiver, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    echo, webhook = SECRET_PATH.encode(), me.webhook(receiver)
    receiver.answers += [b"HTTP/1.0 404 " + echo + b"\r\n\r\nCannot POST " + echo, echo + b"\r\n", b""]
    receiver.answers += [b"HTTP/1.0 410 Gone\r\n\r\nchannel_is_archived"]
    errors = [me.test(webhook)["error"] for _ in range(4)]
    assert "404 Not Found" in errors[0] and "cannot be read" in errors[1] and "archived" in errors[3]
    monkeypatch.setattr(webhooks, "_post", lambda target, *_: int(target.path))
    assert "A fault of the portal" in me.test(webhook)["error"] and "ValueError" in caplog.text
    seen = [caplog.text, me.person.page("/notifications"), me.person.get("notifications").text]
    seen += [repr(list(model.objects.values())) for model in (Destination, Delivery)]
    assert not [text for text in seen if "hush" in text or webhook["secret"] in text]


def test_a_changed_secret_key_is_named(me, receiver, settings):
    webhook = me.webhook(receiver)
    settings.SECRET_KEY = "another"
    assert "Add the webhook again" in me.test(webhook)["error"]
