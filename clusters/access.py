"""Which clusters a user may submit to, and as whom."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.db.models import F, Q, QuerySet

from clusters.models import Account, Cluster


def accounts_of(user: AbstractBaseUser) -> dict[str, Account]:
    """The account that the user's new jobs get, by cluster name, in the order that the form shows."""
    accounts = Account.objects.filter(Q(owner=None) | Q(owner=user.pk), cluster__in=_open_to(user))
    # A user's own login has no meaning where jobs would run as the portal, or in the sandbox.
    accounts = accounts.filter(Q(method=Account.Method.FILE) | Q(cluster__in=_with_own_accounts()))
    accounts = accounts.exclude(state__in=(Account.State.NEW, Account.State.REMOVED))
    found: dict[str, Account] = {}
    for account in accounts.select_related("cluster").order_by("cluster", F("owner").asc(nulls_last=True), "id"):
        found.setdefault(account.cluster.name, account)
    return found


def connectable(user: AbstractBaseUser) -> QuerySet[Cluster]:
    """Where the user may have an account. One that has closed stays for those who may still have jobs there."""
    is_open = Q(enabled=True) if getattr(user, "is_staff", False) else Q(enabled=True, staff_only=False)
    return _with_own_accounts().filter(is_open | Q(pk__in=Account.objects.filter(owner=user.pk).values("cluster")))


def _with_own_accounts() -> QuerySet[Cluster]:
    return Cluster.objects.filter(transport=Cluster.Transport.SSH, practice=False)


def _open_to(user: AbstractBaseUser) -> QuerySet[Cluster]:
    clusters = Cluster.objects.filter(enabled=True, unavailable="", pools__enabled=True, environments__isnull=False)
    clusters = clusters.exclude(pk__in=Cluster.barred())
    return clusters if getattr(user, "is_staff", False) else clusters.filter(staff_only=False)
