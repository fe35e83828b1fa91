"""The settings for messages that leave the portal: its public address and its mail server."""

import os
import re
from email.utils import parseaddr

from portal.settings.variables import text
from workers.notifying.mail_server import MailServer

_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def public_url(default: str) -> str:
    url = text("PUBLIC_URL").rstrip("/") or default
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", url, re.ASCII):
        raise SystemExit(f"GPUPORTAL_PUBLIC_URL must be an address such as https://gpu.example.org, not {url!r}.")
    return url


def mail_server() -> MailServer | None:
    if not (host := text("SMTP_HOST")):
        return None
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*\.?|[0-9a-f]*:[0-9a-f:]*:[0-9a-f]+", host, re.ASCII):
        raise SystemExit("GPUPORTAL_SMTP_HOST must be a host's name alone. Its port goes in GPUPORTAL_SMTP_PORT.")
    port = text("SMTP_PORT")
    if port and not (port.isdecimal() and 0 < int(port) < 65536):
        raise SystemExit(f"GPUPORTAL_SMTP_PORT must be a number from 1 to 65535, not {port!r}.")
    security = text("SMTP_SECURITY").lower() or ("tls" if port == "465" else "starttls")
    if security not in _PORTS:
        raise SystemExit(f"GPUPORTAL_SMTP_SECURITY must be starttls, tls or none, not {security!r}.")
    name, sender = parseaddr(text("MAIL_FROM"))
    if not re.fullmatch(r"[\w.+=-]+@[\w.-]+", sender, re.ASCII):
        raise SystemExit("With a mail server, GPUPORTAL_MAIL_FROM must be an address such as gpuportal@example.org.")
    user, password = text("SMTP_USER"), os.environ.get("GPUPORTAL_SMTP_PASSWORD", "")
    if bool(user) != bool(password) or not (user + password).isascii():
        raise SystemExit("Set both GPUPORTAL_SMTP_USER and GPUPORTAL_SMTP_PASSWORD, in ASCII, or neither.")
    return MailServer(host, int(port or _PORTS[security]), security, sender, name or "gpuportal", user, password)
