"""The OIDC_ variables. The settings import this, so it imports no model."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Campus:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    title: str
    scopes: str
    name_claim: str
    groups_claim: str
    groups: frozenset[str]
    staff_groups: frozenset[str]
    mail_domains: frozenset[str]


def read(variable: Callable[[str], str]) -> Campus | None:
    issuer, client_id = variable("OIDC_ISSUER"), variable("OIDC_CLIENT_ID")
    if not (issuer or client_id):
        return None
    if not (issuer and client_id):
        raise SystemExit("Set both GPUPORTAL_OIDC_ISSUER and GPUPORTAL_OIDC_CLIENT_ID, or neither.")
    if not is_private(issuer) or len(issuer) > 255 or any(part in issuer for part in ("?", "#", "/.well-known/")):
        raise SystemExit(
            "GPUPORTAL_OIDC_ISSUER must be an address such as https://login.example.edu, "
            f"without /.well-known/openid-configuration, not {issuer!r}."
        )
    scopes = ["openid", *(variable("OIDC_SCOPES") or "profile email").replace(",", " ").split()]
    domains = variable("OIDC_MAIL_DOMAINS").lower().replace(",", " ").replace(";", " ").split()
    return Campus(
        issuer=issuer,
        client_id=client_id,
        client_secret=variable("OIDC_CLIENT_SECRET"),
        title=variable("OIDC_TITLE") or "your campus account",
        scopes=" ".join(dict.fromkeys(scopes)),
        name_claim=variable("OIDC_NAME_CLAIM") or "preferred_username",
        groups_claim=variable("OIDC_GROUPS_CLAIM") or "groups",
        groups=_groups(variable("OIDC_GROUPS")),
        staff_groups=_groups(variable("OIDC_STAFF_GROUPS")),
        mail_domains=frozenset(domain.removeprefix("@") for domain in domains),
    )


def is_private(url: str) -> bool:
    """Whether nobody on the way can read what is sent there: it has TLS, or is on this machine."""
    try:
        parts = urlsplit(url)
        if parts.scheme != "http":
            return parts.scheme == "https" and bool(parts.hostname)
        return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def _groups(text: str) -> frozenset[str]:
    """A directory's names have commas and spaces in them."""
    return frozenset(filter(None, (name.strip() for name in text.split(";"))))
