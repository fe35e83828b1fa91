"""Mail, through a real SMTP server."""

import pytest
from aiosmtpd.smtp import AuthResult

from jobs import notifications
from jobs.models import Job
from portal.settings import outward
from tests.receivers import MailServer

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")


def test_users_text_stays_text_in_the_headers(me, smtp):
    me.mailbox()
    job = me.person.submit()
    names = ["x\r\nBcc: eve@example.invalid", "=?utf-8?q?x=0ABcc:_eve?=", "模型 é " * 20, "y" * 120, "a b " * 29]
    for name in names:
        Job.objects.update(name=name)
        notifications.tell_owner(job, "One\n.\nTwo é")
    me.send()
    for name, mail in zip(names, smtp.mails, strict=True):
        assert mail["Subject"] == f"Job {job.pk} has a note from staff: {' '.join(name.split())}"
        assert (mail["Bcc"], mail.recipients) == (None, ["alice@example.invalid"])
        assert "One\r\n.\r\nTwo é" in mail.get_content()
    assert (mail["From"], mail["Auto-Submitted"]) == ("gpuportal <portal@example.invalid>", "auto-generated")


def test_a_passing_refusal_is_tried_again_and_a_final_one_is_not(me, smtp):
    me.mailbox()
    job = me.person.submit()
    smtp.refusals += ["550 No such user", "451 Greylisted"]
    for _ in range(2):
        notifications.tell_owner(job, "Hello.")
    assert [(row["state"], row["error"]) for row in me.send()] == [
        ("pending", "The mail server refused the address: 451 Greylisted"),
        ("failed", "The mail server refused the address: 550 No such user"),
    ]
    assert [row["state"] for row in me.send(hurry=True)] == ["sent", "failed"]
    assert len(smtp.mails) == 1


def test_what_waits_goes_to_a_corrected_address(me, smtp):
    me.mailbox("alcie@example.invalid", events=["staff"])
    smtp.refusals += ["450 Not known here"]
    notifications.tell_owner(me.person.submit(), "Hello.")
    me.send()
    assert me.mailbox()["events"] == ["staff"]
    me.send()
    assert [mail.recipients for mail in smtp.mails] == [["alice@example.invalid"]]


@pytest.mark.parametrize(("security", "option"), [("starttls", "tls_context"), ("tls", "ssl_context")])
def test_it_logs_in_over_an_encrypted_connection(me, use_mail, tls, monkeypatch, security, option):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right", handled=False)

    mailbox = me.mailbox()
    with MailServer(**{option: tls}, authenticator=check, auth_require_tls=security == "starttls") as server:
        use_mail(server, SECURITY=security, USER="portal", PASSWORD="wrong")
        assert "refused the portal's password" in me.test(mailbox)["error"]
        use_mail(server, SECURITY=security, USER="portal", PASSWORD="right")
        assert me.test(mailbox)["state"] == "sent"
        monkeypatch.setenv("SSL_CERT_FILE", "/dev/null")
        assert "certificate that cannot be trusted" in me.test(mailbox)["error"]
    assert len(server.mails) == 1


def test_it_never_falls_back_to_plain_text(me, smtp, use_mail):
    use_mail(smtp, SECURITY="")
    assert "lacks the encryption" in me.test(me.mailbox())["error"]
    assert smtp.mails == []


def test_a_mail_that_was_taken_is_not_repeated_for_a_bad_goodbye(me, use_mail):
    class Rude(MailServer):
        async def handle_QUIT(self, server, *_):
            server.transport.abort()
            return "221 Bye"

    with Rude() as server:
        use_mail(server)
        assert me.test(me.mailbox())["state"] == "sent"


def test_without_a_server_mail_is_off(me):
    mailbox = me.mailbox()
    notifications.tell_owner(me.person.submit(), "Hello.")
    assert me.send() == [] and me.person.get("notifications").json()["mail"] is False
    assert "Mail is off" in me.post(f"/{mailbox['id']}/test", 409)["detail"]
    assert "Mail is off" in me.person.page("/notifications")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SMTP_HOST", "mail.example.invalid:587"),
        ("SMTP_PORT", "70000"),
        ("SMTP_SECURITY", "yes"),
        ("SMTP_USER", "without-a-password"),
        ("MAIL_FROM", ""),
        ("PUBLIC_URL", "gpu.example.invalid"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    for variable, given in (MailServer().variables | {f"GPUPORTAL_{name}": value}).items():
        monkeypatch.setenv(variable, given)
    with pytest.raises(SystemExit, match=f"GPUPORTAL_{name}"):
        outward.mail_server(), outward.public_url("")
