"""Each way to log in, from the pages to a real sshd with a banner and a noisy tcsh or zsh."""

import logging
import re
import socket
import subprocess

import pytest
from django.apps import apps
from django.conf import settings
from django.core import serializers
from redis import Redis

from clusters.models import Checkup, Cluster
from gpuportal.practice.processes import wait_until
from tests.login_node import PASSCODE, PASSWORD

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("site")]


def database():
    rows = [row for model in apps.get_models() for row in model.objects.all()]
    return serializers.serialize("json", rows, ensure_ascii=False)


def test_password_and_passcode_are_relayed_and_kept_nowhere(me, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "paramiko")
    me.save("duo")
    with Redis.from_url(settings.REDIS_URL) as redis, redis.pubsub() as wire:
        wire.psubscribe("*")
        assert "Password:" in me.connect()
        assert "One-time password" in me.answer(PASSWORD)
        assert "Duo two-factor login for &lt;b&gt;duo&lt;/b&gt;\n\nEnter a passcode." in me.person.page(me.url)
        midway = database()
        assert "Logged in as duo" in me.answer(PASSCODE)
        carried = [wire.get_message(timeout=5)["data"] for _ in range(3)][1:]
        assert [key for key in redis.scan_iter() if not key.startswith(b"LIMITS:")] == []  # counts of requests

    for text in (midway, database(), caplog.text, repr(carried), me.page):
        assert "battery" not in text and not re.search(rf"\b{PASSCODE}\b", text)
    # This node has no scheduler.
    assert list(me.results)[:3] == ["Login", "Scheduler", "Version"]
    assert [me.results[test] for test in ("Login", "Scheduler", "Folder")] == ["good", "bad", "good"]
    assert "/node/home/jobs is writable" in me.page and "sbatch is not on the path" in me.page


@pytest.mark.full
def test_a_password_alone_is_not_held_by_the_connection(me):
    me.save("plain")
    me.connect()
    assert "Logged in as plain" in me.answer(PASSWORD)
    assert me.results["Folder"] == "good"
    assert me.loop._link.transport._connection.session.auth_handler.password is None


@pytest.mark.parametrize(("name", "answers"), [("plain", ["wrong"]), ("duo", ["wrong"]), ("duo", [PASSWORD, "000000"])])
def test_a_wrong_answer_is_told_and_not_tried_again(me, node, name, answers):
    me.save(name)
    me.connect()
    connections = node.connections
    pages = [me.answer(answer) for answer in answers]
    assert "was reached, but refused the login" in pages[-1] and "VPN" not in pages[-1]
    me.idle()
    assert (me.results, me.account.state, node.connections) == ({"Login": "bad"}, "new", connections)


@pytest.mark.parametrize("listening", [False, True])
def test_a_host_out_of_reach_points_to_the_vpn(me, listening, monkeypatch):
    monkeypatch.setattr("gpuportal.schedulers.ssh.CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        Cluster.objects.filter(name="site").update(port=silent.getsockname()[1])
        me.save("duo")
        page = me.connect()
    assert me.results == {"Network": "bad"}
    assert "VPN" in page and "No password or key was sent" in page


def test_the_portals_key_works_once_the_pages_command_has_added_it(me, node, tmp_path):
    command = re.search(r'id="key-command">([^<]+)', me.save("keyed", "key"))[1]
    assert "refused the key for keyed" in me.connect()

    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/authorized_keys").write_text(f"{node.host_key} with no last newline")
    subprocess.run(["/bin/sh", "-c", command], env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}, check=True)
    node.authorize((tmp_path / ".ssh/authorized_keys").read_text())
    assert "Logged in as keyed" in me.connect()
    assert "PRIVATE KEY" not in database() + me.page


@pytest.mark.full
def test_a_refused_key_gives_way_to_a_password_and_says_so(me):
    me.save("either", "key")
    assert "It refused the portal's key" in me.connect()
    assert "asked to sign in again" in me.answer(PASSWORD)


@pytest.mark.full
def test_a_host_that_takes_no_password_says_what_to_choose(me):
    me.save("keyed")
    assert "takes no password for keyed" in me.connect()


@pytest.mark.parametrize(("choice", "outcome"), [("approve", "Logged in as push"), ("deny", "but not the next")])
@pytest.mark.full
def test_a_key_with_a_push(me, node, choice, outcome):
    me.save("push", "key")
    node.authorize(me.public_key)
    me.press("connect")
    me.start_worker()
    wait_until(lambda: node.pushes, 30, "the push")
    assert "approve it" in me.page
    node.tap(choice)
    assert outcome in me.settle()
    assert node.pushes == 1


def test_a_certificate_for_the_portals_key(me, node):
    assert "Have the site sign this key" in me.save("keyed", "certificate")
    assert "no certificate yet" in me.press("connect")
    me.save("keyed", "certificate", certificate=node.certify(me.public_key, name="somebody-else"))
    assert "refused the certificate for keyed" in me.connect()

    assert "is valid until" in me.save("keyed", "certificate", certificate=node.certify(me.public_key))
    assert "Logged in as keyed" in me.connect()
    assert "ED25519-CERT" in node.log.rpartition("Accepted publickey")[2]


@pytest.mark.parametrize("options", ["ed25519 -a 1", "ecdsa -a 1", "rsa -b 2048 -m PEM"])
@pytest.mark.full
def test_a_certificate_with_its_own_key_as_windows_saved_them(me, node, tmp_path, options):
    node.keygen("-t", *options.split(), "-N", "open sesame", "-f", tmp_path / "key")
    files = {
        "certificate": node.certify((tmp_path / "key.pub").read_text()),
        "private_key": (tmp_path / "key").read_text(),
    }
    secret = files["private_key"].splitlines()[-3]
    files = {name: "\ufeff" + text.strip().replace("\n", "\r\n") for name, text in files.items()}
    for passphrase in ("", "wrong"):
        refusal = me.save("keyed", "certificate", passphrase=passphrase, **files)
        assert "cannot be read" in refusal and secret not in refusal

    me.save("keyed", "certificate", passphrase="open sesame", **files)
    assert "Logged in as keyed" in me.connect()
    assert not re.search(f"PRIVATE KEY|sesame|{re.escape(secret)}", database())


@pytest.mark.full
def test_a_certificate_that_cannot_work_is_refused_with_the_reason(me, node, monkeypatch):
    me.save("keyed", "certificate")
    reasons = {
        me.public_key: "not an SSH certificate",
        node.certify(node.host_key): "for another key",
        node.certify(me.public_key, validity="20200101:20200201"): "expired at 2020-0",
    }
    for certificate, reason in reasons.items():
        assert reason in me.save("keyed", "certificate", certificate=certificate)

    me.save("keyed", "certificate", certificate=node.certify(me.public_key))
    connections = node.connections
    monkeypatch.setattr("gpuportal.schedulers.keys.time", type("Later", (), {"time": lambda: 2**40}))
    assert "The certificate expired" in me.connect()
    assert node.connections == connections


@pytest.mark.full
def test_a_question_that_nobody_answers_ends_the_login(me, node, settings):
    settings.ANSWER_SECONDS = 1
    me.save("duo")
    me.start_worker()
    me.connect()
    question = me.account.checkup.reply_key
    wait_until(lambda: me.results, 30, "the login to end")
    assert "No answer was given within 1 s" in me.page
    assert "no longer open" in me.press("answer", question=question, answer=PASSWORD)
    wait_until(lambda: not node.has_sessions, 30, "the connection to end")


@pytest.mark.full
def test_a_login_can_be_cancelled_and_begun_again(me, node):
    me.save("duo")
    me.connect()
    me.press("cancel")
    wait_until(lambda: not node.has_sessions, 30, "the connection to end")
    me.connect()
    me.answer(PASSWORD)
    assert "Logged in as duo" in me.answer(PASSCODE)


@pytest.mark.full
def test_a_request_that_waited_too_long_or_lost_its_worker_is_not_carried_out(me, node, settings):
    settings.ANSWER_SECONDS = 0.001
    me.save("duo")
    connections = node.connections
    assert "No worker took up your request" in me.press("connect")
    me.start_worker()
    me.idle()

    Checkup.objects.update(stage="login")
    assert "worker stopped before it was done" in me.settle()
    assert node.connections == connections


@pytest.mark.full
def test_without_redis_the_login_ends_and_says_why(me, settings, tmp_path):
    settings.REDIS_URL = f"unix://{tmp_path}/none"
    me.save("duo")
    assert "Redis is down" in me.connect()


@pytest.mark.full
def test_a_key_from_before_the_secret_changed_is_named_and_can_be_replaced(me, node, settings):
    me.save("keyed", "key")
    old = me.public_key
    settings.SECRET_KEY = "another"
    me.person.browser.force_login(me.person.user)
    assert "cannot decrypt" in me.connect()
    me.save("keyed", "key", new_key="on")
    node.authorize(me.public_key)
    assert me.public_key != old and "Logged in" in me.connect()
