"""Limits beside their use, for pages and the API."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from jobs.quotas import limits, use
from jobs.quotas.limits import Limits


@dataclass(frozen=True)
class Use:
    gpus: int
    gpu_hours: float
    storage: int

    def shape(self) -> dict[str, float]:
        return {"gpus": self.gpus, "gpu_hours": round(self.gpu_hours, 4), "storage_bytes": self.storage}


@dataclass(frozen=True)
class Standing:
    """The GPU-hours are those from `since`, and begin again at `until`."""

    limits: Limits
    since: datetime
    until: datetime
    by_user: dict[int, Use]

    @property
    def used(self) -> Use:
        each = self.by_user.values()
        return Use(sum(u.gpus for u in each), sum(u.gpu_hours for u in each), sum(u.storage for u in each))

    def shape(self) -> dict[str, Any]:
        most = self.limits
        return {
            "limits": {"gpus": most.gpus, "gpu_hours": most.gpu_hours, "storage_bytes": most.storage},
            "used": self.used.shape(),
            "period": {"name": most.period, "since": self.since, "until": self.until},
        }


def of(*wanted: Limits) -> list[Standing]:
    """In a number of queries that does not grow with theirs."""
    now, users = timezone.now(), {user for each in wanted for user in each.users}
    gpus, storage = use.gpus(use.places().values()), use.storage(users)
    bounds = {each.period: limits.bounds(each.period, now) for each in wanted}
    hours = {period: use.gpu_hours(users, since, now) for period, (since, _) in bounds.items()}
    return [
        Standing(
            each,
            *bounds[each.period],
            {user: Use(gpus[user], hours[each.period][user], storage[user]) for user in each.users},
        )
        for each in wanted
    ]
