"""The datasets of one job form."""

from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser

from clusters.models import Account
from jobs.intake.code import Code


@dataclass(frozen=True)
class Data:
    """`records` go into `Job.datasets`, and each has a `name`."""

    records: list[dict[str, Any]] = field(default_factory=list)
    transfers: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)


def choose(user: AbstractBaseUser, account: Account, names: list[str], disk_mb: int, code: Code | None) -> Data:
    """Raises a ValidationError by field."""
    return Data()
