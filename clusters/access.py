"""Which clusters a user may submit to, and as whom."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.db.models import F, Q, QuerySet

from clusters.models import Account, Cluster


def accounts_of(user: AbstractBaseUser) -> dict[str, Account]:
    """The account that the user's new jobs get, by cluster name, in the order that the form shows."""
    accounts = Account.objects.filter(Q(owner=None) | Q(owner=user.pk), cluster__in=_open_to(user))
    found: dict[str, Account] = {}
    for account in accounts.select_related("cluster").order_by("cluster", F("owner").asc(nulls_last=True), "id"):
        found.setdefault(account.cluster.name, account)
    return found


def _open_to(user: AbstractBaseUser) -> QuerySet[Cluster]:
    clusters = Cluster.objects.filter(enabled=True, unavailable="", pools__enabled=True, environments__isnull=False)
    return clusters if getattr(user, "is_staff", False) else clusters.filter(staff_only=False)
