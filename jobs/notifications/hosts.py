"""Where a webhook may go. Its address is a secret, so no message here quotes more of it than its host."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.views.decorators.debug import sensitive_variables

from jobs.models.notifications import HOST_NAME, AllowedHost

LONGEST = 2000
_PORTS = {"https": 443, "http": 80}


class NotAllowed(ValueError):
    """The message tells the user why not."""


@dataclass(frozen=True)
class Target:
    """`is_internal`: staff know that its address is not a public one."""

    scheme: str
    host: str
    port: int
    is_internal: bool
    path: str = field(repr=False)


@sensitive_variables()
def check(url: str) -> Target:
    """Looks nothing up. What is sent goes to the parts returned, so no other parser reads the address another way."""
    if not re.match("https?://", url, re.IGNORECASE):
        raise NotAllowed("Give the webhook's whole address, which begins with https://.")
    if len(url) > LONGEST:
        raise NotAllowed(f"The address can have at most {LONGEST:,} characters.")
    if re.search(r"[^!-~]|\\", url):
        raise NotAllowed("The address has a space, a backslash or a character outside ASCII. Percent-encode that.")
    try:
        parts = urlsplit(url)
        port = _PORTS[parts.scheme] if parts.port is None else parts.port
    except ValueError:
        raise NotAllowed("The address's host or port cannot be read.") from None
    if "@" in parts.netloc:
        raise NotAllowed("The address cannot have a user name or a password. Put a token in its path or query.")
    host = (parts.hostname or "").removesuffix(".")
    if len(host) > 253 or not re.fullmatch(HOST_NAME, host):
        raise NotAllowed("The address needs a host's name, or an IPv4 address.")
    rules = [
        rule for rule in AllowedHost.objects.filter(scheme=parts.scheme) if rule.port == port and rule.covers(host)
    ]
    if not rules:
        wanted = AllowedHost(scheme=parts.scheme, host=host, port=port)
        raise NotAllowed(f"Webhooks may not go to {wanted}. Ask the portal's staff to allow that host.")
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return Target(parts.scheme, host, port, any(rule.is_internal for rule in rules), path)


def allowed() -> list[str]:
    return [str(rule) for rule in AllowedHost.objects.all()]
