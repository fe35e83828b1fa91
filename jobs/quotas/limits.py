"""Who has which limits. A group's count all that its members use, so sharing has no bearing on them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from jobs import units
from jobs.models import Group, Membership, Quota

Period = Quota.Period
_LONGER_THAN = {Period.DAY: 1, Period.WEEK: 7, Period.MONTH: 31, Period.YEAR: 366}


@dataclass(frozen=True)
class Limits:
    """Of `users` together. `group` is empty for one user's own, and None is no limit."""

    group: str
    users: frozenset[int]
    gpus: int | None
    gpu_hours: float | None
    period: str
    storage: int | None

    @property
    def is_set(self) -> bool:
        return (self.gpus, self.gpu_hours, self.storage) != (None, None, None)

    @property
    def whose(self) -> str:
        """For a job's reason, which the members of a group read too."""
        return f"the group {self.group}" if self.group else "its owner"

    @property
    def gpus_in_words(self) -> str:
        return f"{self.gpus or 'no'} GPU{'' if self.gpus == 1 else 's'}{' at once' if self.gpus else ''}"

    @property
    def hours_in_words(self) -> str:
        return f"{self.gpu_hours:,.10g} GPU-hour{'' if self.gpu_hours == 1 else 's'} a {self.period}"

    @property
    def storage_in_words(self) -> str:
        return units.size(self.storage or 0)


class Rules:
    """The site's limits as they are now, in at most two queries."""

    def __init__(self) -> None:
        quotas = list(Quota.objects.all())
        self.are_set = bool(quotas)
        self._defaults = {quota.default_for: quota for quota in quotas if quota.default_for}
        self._of_users = {quota.user_id: quota for quota in quotas if quota.user_id}
        self._of_groups = {quota.group_id: quota for quota in quotas if quota.group_id}
        self._binding: dict[int, list[Limits]] = {}

    def of_user(self, user_id: int) -> Limits:
        return _merge("", {user_id}, self._of_users.get(user_id), self._defaults.get(Quota.Default.USERS))

    def of_group(self, group: Group) -> Limits:
        default = self._defaults.get(Quota.Default.GROUPS)
        return _merge(group.name, self._counted.get(group, set()), self._of_groups.get(group.pk), default)

    def binding(self, user_id: int) -> list[Limits]:
        """The user's own first, then those of the groups in which the user counts."""
        if self.are_set and user_id not in self._binding:
            groups = [self.of_group(group) for group, users in self._counted.items() if user_id in users]
            self._binding[user_id] = [limits for limits in (self.of_user(user_id), *groups) if limits.is_set]
        return self._binding.get(user_id, [])

    @cached_property
    def _counted(self) -> dict[Group, set[int]]:
        users = defaultdict(set)
        for membership in Membership.objects.filter(is_guest=False).select_related("group").order_by("group__name"):
            users[membership.group].add(membership.user_id)
        return users


def never_fits(binding: list[Limits], gpus: int) -> Limits | None:
    return next((limits for limits in binding if limits.gpus is not None and gpus > limits.gpus), None)


def bounds(period: str, moment: datetime) -> tuple[datetime, datetime]:
    """When the period that holds this moment begins, and when the next does."""
    begin = _beginning(period, moment)
    return begin, _beginning(period, begin + timedelta(days=_LONGER_THAN[Period(period)]))


def _beginning(period: str, moment: datetime) -> datetime:
    day = moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if period == Period.WEEK:
        return day - timedelta(days=day.weekday())
    return day if period == Period.DAY else day.replace(day=1, month=1 if period == Period.YEAR else day.month)


def _merge(group: str, users: set[int], own: Quota | None, default: Quota | None) -> Limits:
    quotas = [quota for quota in (own, None if own and own.ignores_default else default) if quota]
    gpus = next((quota.gpus for quota in quotas if quota.gpus is not None), None)
    hours = next((quota for quota in quotas if quota.gpu_hours is not None), Quota())
    storage = next((round(quota.storage_gb * 2**30) for quota in quotas if quota.storage_gb is not None), None)
    return Limits(group, frozenset(users), gpus, hours.gpu_hours, str(hours.period), storage)
