"""The record of what staff do to other people's jobs, and to the accounts and sign-ins behind them."""

from typing import Any

from django.db.models import Q, QuerySet

from clusters.models import Account, AuditEntry

FIELDS = ("time", "actor", "action", "owner", "job", "subject", "reason")


def record(actor: Any, action: str, owner: Any, subject: str, reason: str = "", job: int | None = None) -> None:
    """Call in the transaction that does it. `owner` is None for what all share."""
    names = {"actor": actor.get_username(), "owner": owner.get_username() if owner else ""}
    AuditEntry.objects.create(**names, action=action, subject=subject, reason=reason, job=job)


def record_account(actor: Any, action: str, account: Account) -> None:
    """Its jobs are no longer followed. What people do to their own account is not recorded."""
    if account.owner_id != actor.pk:
        record(actor, action, account.owner, str(account))


def matching(words: str) -> QuerySet[AuditEntry]:
    """Newest first."""
    entries = AuditEntry.objects.all()
    for word in words.replace("\0", " ")[:300].split():
        number = word.lstrip("#")
        found = Q(job=int(number)) if number.isdecimal() else Q()
        for field in ("actor", "action", "owner", "subject", "reason"):
            found |= Q(**{f"{field}__icontains": word})
        entries = entries.filter(found)
    return entries
