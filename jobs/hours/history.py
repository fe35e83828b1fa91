"""The GPU-hours that a user may see, by pool, group or user, and over time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from clusters.models import Cluster
from jobs.api.refusal import Refusal
from jobs.hours import spans, sums
from jobs.hours.spans import Span
from jobs.hours.sums import Hours, Key
from jobs.models import Group, Membership

POOL, GROUP, USER = "pool", "group", "user"
# A group's hours are all that its members spent, as its limits count them, or those of the jobs shared with it.
MEMBERS, SHARED = "members", "shared"
FILTERS = ("group", "user", "cluster", "pool")
MOST_LINES = 5

_PARAMETERS = ("since", "until", "by", "counting", *FILTERS)
_KEYS = {POOL: ("cluster", "pool"), GROUP: ("group", ""), USER: ("owner", "")}
_NAMELESS = {POOL: "Removed cluster", GROUP: "No group", USER: "Removed users"}


@dataclass(frozen=True)
class Row:
    """`names` are the filters that select it. A name is None if it has been removed, or was never known."""

    key: Key
    names: dict[str, str | None]
    label: str
    hours: Hours


@dataclass(frozen=True)
class Line:
    label: str
    hours: list[Hours]


@dataclass(frozen=True)
class _Part:
    """Starts that are in no other part."""

    label: str
    total: float
    starts: Q


@dataclass(frozen=True)
class History:
    """`scope` says whose starts these are: all, a group's or the viewer's own."""

    span: Span
    by: str
    counting: str
    filters: dict[str, str]
    scope: str
    starts: Q

    @cached_property
    def rows(self) -> list[Row]:
        """The largest first. A group's members are listed even if they have used nothing."""
        spent = self._by_members() if self._is_by_members else self._spent
        if self.by == USER and [*self.filters] == [GROUP]:
            members = _memberships(self.counting).filter(group__name=self.filters[GROUP])
            spent = {(member, ""): Hours() for member in members.values_list("user", flat=True)} | spent
        model: Any = {POOL: Cluster, GROUP: Group, USER: get_user_model()}[self.by]
        names = dict(model.objects.values_list("pk", "username" if self.by == USER else "name"))
        rows = [self._row(key, names.get(key[0]), hours) for key, hours in spent.items()]
        return sorted(rows, key=lambda row: (-row.hours.total, row.label))

    @cached_property
    def total(self) -> Hours:
        return Hours.sum(self._spent.values())

    @property
    def has_overlap(self) -> bool:
        """Whether the rows add up to more than the total, since someone counts in several groups."""
        return sum(row.hours.starts for row in self.rows) > self.total.starts

    @cached_property
    def lines(self) -> list[Line]:
        """The largest parts step by step, and the rest as one."""
        parts = self._overlaps() if self._is_by_members else [self._part(row) for row in self.rows]
        parts = sorted((part for part in parts if part.total), key=lambda part: (-part.total, part.label))
        named = parts if len(parts) <= MOST_LINES + 1 else parts[:MOST_LINES]
        *each, rest = sums.by_step(self.starts, self.span, [part.starts for part in named])
        lines = [Line(part.label, hours) for part, hours in zip(named, each, strict=True)]
        return lines if len(named) == len(parts) else [*lines, Line(f"{len(parts) - len(named):,} others", rest)]

    @cached_property
    def steps(self) -> list[tuple[Span, Hours]]:
        return [
            (step, Hours.sum(line.hours[index] for line in self.lines)) for index, step in enumerate(self.span.steps)
        ]

    @property
    def _is_by_members(self) -> bool:
        return (self.by, self.counting) == (GROUP, MEMBERS)

    @cached_property
    def _spent(self) -> dict[Key, Hours]:
        return sums.totals(self.starts, self.span, *_KEYS[USER if self._is_by_members else self.by])

    @cached_property
    def _groups(self) -> dict[int | None, dict[int | None, str]]:
        """For each user who spent anything, the names of the groups in which they count, by id."""
        memberships = _memberships(MEMBERS).order_by("group__name")
        if GROUP in self.filters:
            memberships = memberships.filter(group__name=self.filters[GROUP])
        groups: dict[int | None, dict[int | None, str]] = defaultdict(dict)
        for user, group, name in memberships.values_list("user", "group", "group__name"):
            groups[user][group] = name
        return {user: groups[user] or {None: _NAMELESS[GROUP]} for user, _ in self._spent}

    def _by_members(self) -> dict[Key, Hours]:
        spent: dict[Key, list[Hours]] = defaultdict(list)
        for user, groups in self._groups.items():
            for group in groups:
                spent[group, ""].append(self._spent[user, ""])
        return {key: Hours.sum(members) for key, members in spent.items()}

    def _overlaps(self) -> Iterator[_Part]:
        """A part for each set of groups that someone is in, since a stack cannot show an hour twice."""
        sets = defaultdict(list)
        for user, groups in self._groups.items():
            sets[" + ".join(groups.values())].append(user)
        for label, users in sets.items():
            starts = Q(owner__in=users) | Q(owner=None) if None in users else Q(owner__in=users)
            yield _Part(label, sum(self._spent[user, ""].total for user in users), starts)

    def _row(self, key: Key, name: str | None, hours: Hours) -> Row:
        label = name or _NAMELESS[self.by]
        if self.by != POOL:
            return Row(key, {self.by: name}, label, hours)
        return Row(key, {"cluster": name, "pool": key[1] or None}, f"{label} / {key[1] or 'pool not known'}", hours)

    def _part(self, row: Row) -> _Part:
        fields = {field: value for field, value in zip(_KEYS[self.by], row.key, strict=True) if field}
        return _Part(row.label, row.hours.total, Q(**fields))


def _memberships(counting: str) -> QuerySet[Membership]:
    return Membership.objects.filter(is_guest=False) if counting == MEMBERS else Membership.objects.all()


def led_by(viewer: Any) -> QuerySet[Group]:
    """The groups whose usage the viewer may see."""
    if viewer.is_staff:
        return Group.objects.all()
    return Group.objects.filter(memberships__user=viewer.pk, memberships__is_lead=True)


def read(viewer: Any, asked: Mapping[str, Any]) -> History:
    """From the parameters that page and API share."""
    # PostgreSQL cannot even compare with a null character.
    given = {name: asked.get(name, "").replace("\0", " ").strip() for name in _PARAMETERS}
    filters = {name: given[name] for name in FILTERS if given[name]}
    by = given["by"] or (USER if GROUP in filters else POOL)
    if by not in _KEYS:
        raise Refusal.of_fields({"by": [f"Choose {POOL}, {GROUP} or {USER}."]})
    if (counting := given["counting"] or MEMBERS) not in (MEMBERS, SHARED):
        raise Refusal.of_fields({"counting": [f"Choose {MEMBERS} or {SHARED}."]})
    span, scope = spans.read(given["since"], given["until"]), _scope(viewer, filters)
    values = _by_id(filters, viewer.is_staff)
    starts = Q(owner=viewer.pk) if scope == "own" else Q()
    for name, value in values.items():
        if (name, counting) == (GROUP, MEMBERS):
            starts &= Q(owner__in=_memberships(MEMBERS).filter(group=value).values("user"))
        else:
            starts &= Q(**{"owner" if name == USER else name: value})
    return History(span, by, counting, filters, scope, starts)


def _scope(viewer: Any, filters: Mapping[str, str]) -> str:
    if viewer.is_staff:
        return GROUP if GROUP in filters else "all"
    if GROUP in filters and led_by(viewer).filter(name=filters[GROUP]).exists():
        return GROUP
    if GROUP in filters and filters.get(USER) != viewer.username:
        raise Refusal(403, "Only staff and a group's leads see its usage. Your own share of it is under by=group.")
    if filters.get(USER, viewer.username) != viewer.username:
        raise Refusal(403, "Only staff see another user's usage. A lead sees a member's by naming the group too.")
    return "own"


def _by_id(filters: Mapping[str, str], must_exist: bool) -> dict[str, Any]:
    """Ids spare the sums a join. Staff are told of a misspelt name, which would look like no usage at all."""
    found: dict[str, Any] = dict(filters)
    named: dict[str, Any] = {GROUP: (Group, "name"), USER: (get_user_model(), "username"), "cluster": (Cluster, "name")}
    for name, (model, field) in named.items():
        if name in filters:
            found[name] = model.objects.filter(**{field: filters[name]}).values_list("pk", flat=True).first() or 0
            if must_exist and not found[name]:
                raise Refusal(404, f"There is no {name} “{filters[name][:100]}”.")
    return found
