"""Hand a message to the portal's mail server."""

import contextlib
import smtplib
import socket
import ssl
from email import charset, utils
from email.header import Header
from email.mime.text import MIMEText

from django.conf import settings
from django.urls import reverse
from django.views.decorators.debug import sensitive_variables

from jobs.models.notifications import Delivery
from jobs.notifications.destinations import MAIL_IS_OFF
from jobs.notifications.message import Message, line, link
from workers.notifying.attempt import Attempt, Undelivered
from workers.notifying.mail_server import MailServer

_FOR_STAFF = "The portal's staff must mend its mail settings."


class _Client(smtplib.SMTP):
    """Django's backend has no deadline for a whole mail, and fails one that was taken if the goodbye goes wrong."""

    def __init__(self, server: MailServer, attempt: Attempt) -> None:
        self._server, self._attempt = server, attempt
        super().__init__(server.host, server.port, local_hostname=server.domain)

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        connection = self._attempt.connect(host, port)
        return self._attempt.encrypt(connection, host) if self._server.security == "tls" else connection


@sensitive_variables()
def send(delivery: Delivery) -> None:
    if not (server := settings.SMTP):
        raise Undelivered(MAIL_IS_OFF)
    mail = _compose(delivery, server)
    with Attempt("The mail server") as attempt:
        try:
            with contextlib.closing(_Client(server, attempt)) as client:
                if server.security == "starttls":
                    client.starttls(context=ssl.create_default_context())
                if server.user:
                    client.login(server.user, server.password)
                client.sendmail(server.sender, [delivery.destination.shown], mail)
                with contextlib.suppress(OSError):
                    client.quit()
        except smtplib.SMTPRecipientsRefused as error:
            ((code, words),) = error.recipients.values()
            raise Undelivered(f"The mail server refused the address: {_quote(code, words)}", code >= 500) from None
        except smtplib.SMTPDataError as error:
            said = _quote(error.smtp_code, error.smtp_error)
            raise Undelivered(f"The mail server refused the message: {said}", error.smtp_code >= 500) from None
        except smtplib.SMTPAuthenticationError:
            raise Undelivered(f"The mail server refused the portal's password. {_FOR_STAFF}") from None
        except smtplib.SMTPNotSupportedError:
            raise Undelivered(f"The mail server lacks the encryption or login that is set. {_FOR_STAFF}") from None
        except smtplib.SMTPResponseException as error:
            said = _quote(error.smtp_code, error.smtp_error)
            raise Undelivered(f"The mail server turned the portal away: {said}") from None


def _compose(delivery: Delivery, server: MailServer) -> bytes:
    message = Message(**delivery.message)
    footer = f"-- \nChoose what you hear of: {link(reverse('notifications:page'))}\n"
    encoding = charset.Charset("utf-8")
    encoding.body_encoding = charset.QP
    text = "\n\n".join([message.subject, *message.paragraphs, message.url, footer])
    mail = MIMEText(text, "plain", encoding)  # type: ignore[arg-type]
    # A reader would decode a name that looks like an encoded word, unless that is encoded in turn.
    is_plain = message.subject.isascii() and "=?" not in message.subject
    mail["Subject"] = Header(message.subject, "us-ascii" if is_plain else "utf-8", header_name="Subject").encode()
    mail["From"] = utils.formataddr((server.sender_name, server.sender))
    mail["To"] = delivery.destination.shown
    mail["Date"] = utils.format_datetime(delivery.created)
    mail["Message-ID"] = f"<{delivery.message_id.hex}@{server.domain}>"
    mail["Auto-Submitted"] = "auto-generated"
    return mail.as_bytes(policy=mail.policy.clone(linesep="\r\n"))


def _quote(code: int, said: bytes | str) -> str:
    return line(f"{code} {said.decode(errors='replace') if isinstance(said, bytes) else said}", 300)
