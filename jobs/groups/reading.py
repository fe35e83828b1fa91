"""What a user sees of groups and limits, on the pages and in the API."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Prefetch, QuerySet
from django.http import Http404

from jobs import staff
from jobs.groups import sharing
from jobs.models import Group, Membership
from jobs.queries import Viewer
from jobs.quotas import standing
from jobs.quotas.limits import Rules
from jobs.quotas.standing import Standing, Use


@dataclass(frozen=True)
class Overview:
    """`own` is the viewer's membership, which staff may lack."""

    group: Group
    standing: Standing
    own: Membership | None
    sees_usage: bool

    @property
    def members(self) -> list[tuple[Membership, Use | None]]:
        """With what each uses, for leads and staff."""
        by_user = self.standing.by_user if self.sees_usage else {}
        return [(member, by_user.get(member.user_id)) for member in self.group.memberships.all()]

    def shape(self) -> dict[str, Any]:
        members = [
            {
                "name": each.user.get_username(),
                "lead": each.is_lead,
                "guest": each.is_guest,
                "used": use and use.shape(),
            }
            for each, use in self.members
        ]
        return {"name": self.group.name, "members": members, **self.standing.shape()}


def every(user: Viewer) -> list[Overview]:
    return _overviews(user, _open_to(user))


def one(user: Viewer, name: str) -> Overview:
    for overview in _overviews(user, _open_to(user).filter(name=name.replace("\0", " "))):
        return overview
    raise Http404(f"You are in no group “{name[:100]}”.")


def own_standing(user: Viewer) -> Standing:
    assert user.pk
    return standing.of(Rules().of_user(user.pk))[0]


def binding(user: Viewer) -> list[Overview]:
    """The groups against whose limits the user counts."""
    return _overviews(user, Group.objects.filter(memberships__user=user.pk, memberships__is_guest=False))


def _open_to(user: Viewer) -> QuerySet[Group]:
    return Group.objects.all() if staff.includes(user) else sharing.groups_of(user.pk)


def _overviews(user: Viewer, chosen: QuerySet[Group]) -> list[Overview]:
    members = Membership.objects.select_related("user").order_by("-is_lead", "is_guest", "user__username")
    groups = list(chosen.prefetch_related(Prefetch("memberships", members)))
    overviews = []
    for group, stands in zip(groups, standing.of(*map(Rules().of_group, groups)), strict=True):
        own = next((each for each in group.memberships.all() if each.user_id == user.pk), None)
        overviews.append(Overview(group, stands, own, staff.includes(user) or bool(own and own.is_lead)))
    return overviews
