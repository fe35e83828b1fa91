"""Who the provider says that someone is, and whether the settings let them in."""

import logging
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from portal.campus.configuration import Campus

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Visitor:
    issuer: str
    subject: str
    name: str  # one that a user could have, and perhaps does
    is_staff: bool
    why_not: str


def read(campus: Campus, claims: Mapping[str, Any]) -> Visitor:
    groups = _texts(_claim(claims, campus.groups_claim))
    if not (name := _name(_claim(claims, campus.name_claim))):
        logger.warning("Campus sign-in: no usable name in %r. The claims are %r.", campus.name_claim, sorted(claims))
    why_not = _why_not(campus, claims, groups)
    if why_not:
        logger.warning("Campus sign-in: %r is refused. %s The claims are %r.", name, why_not, sorted(claims))
    return Visitor(
        issuer=campus.issuer,
        subject=claims["sub"],
        name=name or _name(str(claims.get("email") or "").partition("@")[0]) or "user",
        is_staff=not why_not and not campus.staff_groups.isdisjoint(groups),
        why_not=why_not,
    )


def _why_not(campus: Campus, claims: Mapping[str, Any], groups: list[str]) -> str:
    if campus.groups and (campus.groups | campus.staff_groups).isdisjoint(groups):
        return "Your campus account is not in a group that may use this portal."
    if campus.mail_domains:
        _, at, domain = str(claims.get("email") or "").rpartition("@")
        is_verified = claims.get("email_verified") is True or claims.get("email_verified") == "true"
        if not (at and is_verified and domain.isascii() and domain.lower() in campus.mail_domains):
            return f"Your campus account has no verified mail address at {' or '.join(sorted(campus.mail_domains))}."
    return ""


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """`realm_access.roles` is a claim within a claim, unless one has just that name."""
    if name in claims:
        return claims[name]
    found: object = claims
    for part in name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    return found


def _texts(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _name(value: object) -> str:
    """In lower-case ASCII, so that no letter of another script passes one user off as another."""
    text = unicodedata.normalize("NFKD", next(iter(_texts(value)), "")[:300]).casefold()
    bare = "".join(letter for letter in text if not unicodedata.combining(letter))
    return re.sub(r"[^a-z0-9_.@-]+", "-", bare).lstrip("_.@-")[:60].rstrip("_.@-")
