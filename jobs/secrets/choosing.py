"""The secrets of one job form."""

from collections.abc import Collection, Iterable

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError

from clusters.models import Account
from jobs.secrets import vault


def choose(user: AbstractBaseUser, names: Iterable[str]) -> list[str]:
    chosen = sorted({name.strip() for name in names} - {""})
    if any(map(vault.name_fault, chosen)):
        raise ValidationError("Give only a secret's name here. Its value is set under Secrets.")
    own = set(vault.of(user.pk).values_list("name", flat=True))
    if lacking := [name for name in chosen if name not in own]:
        raise ValidationError(
            f"You have no secret {_shown(lacking[0])}: it was deleted, or never set. "
            "Set it under Secrets, or leave it out."
        )
    try:
        vault.read(user.pk, chosen)
    except vault.Unavailable as error:
        raise ValidationError(str(error)) from None
    return chosen


def _shown(name: str) -> str:
    """Many tokens would pass for a name."""
    return name if name.isupper() or len(name) < 20 else "of that name"


def warnings(
    account: Account, names: Collection[str], git_secret: Collection[str], plain: Collection[str]
) -> list[str]:
    """`plain` names the job's variables."""
    found = [f"{name} is both a variable and a secret. The script gets the secret." for name in names if name in plain]
    if (names or git_secret) and not account.owner_id:
        found.append(
            f"All users share this account on {account.cluster}, so their jobs can read this job's secrets. "
            "Use an account of your own, or a token that can do little."
        )
    return found
