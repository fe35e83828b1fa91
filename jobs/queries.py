"""Finding jobs. Whatever shows a job gets it from `get` or `visible_to`, and whatever acts on one from `owned`."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import Http404

from clusters.models import Account, Cluster
from jobs import prepared
from jobs.api.refusal import Refusal
from jobs.models import Job, Membership
from jobs.states import FINISHED, State

ACTIVE = "active"
_RELATED = ("account__cluster", "owner", "group")
Viewer = AbstractBaseUser | AnonymousUser


class NotOwner(Refusal, PermissionDenied):
    """A 403, both on a page and in the API."""

    def __init__(self, job: Job) -> None:
        super().__init__(403, f"Job {job.pk} is shared with you to read. Only its owner, {job.owner}, can do this.")


def visible_to(user: Viewer) -> QuerySet[Job]:
    """The user's own, and those shared with a group that has both the user and their owner. These are `is_foreign`."""
    marks = {"is_foreign": ~Q(owner=user.pk)}  # by name, it would be taken for a clash with the model's default
    return _visible_to(user.pk).annotate(**marks).select_related(*_RELATED)


def _visible_to(user_id: int | None) -> QuerySet[Job]:
    return Job.objects.filter(Q(owner=user_id) | _shared_with(user_id))


def _shared_with(user_id: int | None) -> Q:
    groups = Membership.objects.filter(user=user_id).values("group")
    return Q(Exists(Membership.objects.filter(group=OuterRef("group"), user=OuterRef("owner"))), group__in=groups)


def get(user: Viewer, job_id: int) -> Job:
    if job_id >= 2**63 or not (job := _ONE.first(user.pk, job_id)):
        raise _no_job(job_id)
    return _marked(job, user)


def _marked(job: Job, user: Viewer) -> Job:
    job.is_foreign = job.owner_id != user.pk
    return job


_ONE = prepared.Query(lambda user, job: _visible_to(user).filter(pk=job).order_by().select_related(*_RELATED))
_LISTED = prepared.Query(
    lambda ids: Job.objects.filter(pk__in=prepared.members(ids)).order_by().select_related(*_RELATED)
)


def _no_job(job_id: int) -> Http404:
    return Http404(f"You have no job {job_id}.")


@dataclass(frozen=True)
class Glance:
    """Enough of a job to tell whether its page is up to date."""

    account_id: int
    is_foreign: bool
    is_finished: bool
    revision: int
    problem: str
    last_contact: datetime | None
    created: datetime
    silent_since: datetime | None


def glance(user: Viewer, job_id: int) -> Glance:
    """As `get`, for what asks every second."""
    if job_id >= 2**63 or not (rows := _GLANCE.tuples(user.pk, job_id)):
        raise _no_job(job_id)
    account_id, owner_id, state, revision, problem, contact, created, silent_since = rows[0]
    silent_since = silent_since and silent_since.replace(tzinfo=silent_since.tzinfo or UTC)  # SQLite names no zone
    return Glance(account_id, owner_id != user.pk, state in FINISHED, revision, problem, contact, created, silent_since)


_GLANCED = (
    *("account", "owner", "state", "revision"),
    *("account__problem", "account__last_contact", "created", "silent_since"),
)
_GLANCE = prepared.Query(lambda user, job: _visible_to(user).filter(pk=job).order_by().values_list(*_GLANCED))


def owned(user: Viewer, job_id: int) -> Job:
    if (job := get(user, job_id)).is_foreign:
        raise NotOwner(job)
    return job


class Found:
    """The visible jobs that match, the newest first. A slice reads its own rows and no others."""

    def __init__(
        self,
        user: Viewer,
        state: str = "",
        cluster: str = "",
        q: str = "",
        owner: str = "",
        group: str = "",
        sweep: int | None = None,
    ) -> None:
        self._user = user
        parts = [whose(matching(part, state, cluster, q), owner, group) for part in _own_and_shared(user.pk)]
        own, shared = ((part.filter(sweep=sweep) if sweep else part).values("id") for part in parts)
        # One pass gives both the count and any page, and leaves no planner the choice of walking all jobs in order.
        self.ids = sorted(prepared.ids(own.union(shared, all=True)), reverse=True)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> list[Job]:
        jobs = sorted(_LISTED.rows(self.ids[part]), key=lambda job: -job.pk)
        return [_marked(job, self._user) for job in jobs]


def clusters_of(user: Viewer) -> list[Cluster]:
    """Those of the jobs that the user sees."""
    return _clusters.rows(user.pk)


@prepared.Query
def _clusters(user_id: int) -> QuerySet[Cluster]:
    own, shared = (part.values("account") for part in _own_and_shared(user_id))
    return Cluster.objects.filter(pk__in=Account.objects.filter(Q(pk__in=own) | Q(pk__in=shared)).values("cluster"))


def _own_and_shared(user_id: int | None) -> tuple[QuerySet[Job], QuerySet[Job]]:
    """`visible_to` in two parts, each of which an index can answer."""
    jobs = Job.objects.order_by()
    return jobs.filter(owner=user_id), jobs.exclude(owner=user_id).filter(_shared_with(user_id))


def whose(jobs: QuerySet[Job], owner: str, group: str) -> QuerySet[Job]:
    """By the names of their owner and of the group that they are shared with. Empty: any."""
    names = {"owner__username": owner, "group__name": group}
    return jobs.filter(**{field: name.replace("\0", " ").strip() for field, name in names.items() if name.strip()})


def matching(jobs: QuerySet[Job], state: str, cluster: str, words: str) -> QuerySet[Job]:
    # PostgreSQL cannot even compare with a null character.
    state, cluster, words = (text.replace("\0", " ").strip() for text in (state, cluster, words))
    # By exclusion, or SQLite would begin with everybody's jobs in that state or on that cluster.
    if state:
        jobs = jobs.exclude(state__in=FINISHED if state == ACTIVE else {*State.values} - {state})
    if cluster:
        jobs = jobs.exclude(account__in=Account.objects.exclude(cluster__name=cluster))
    for word in words[:300].split():
        by_id = Q(pk=int(word.lstrip("#"))) if word.lstrip("#").isdecimal() else Q()
        jobs = jobs.filter(Q(name__icontains=word) | Q(entry__icontains=word) | by_id)
    return jobs
