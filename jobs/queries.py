"""Finding jobs. Whatever shows a job gets it from `get` or `visible_to`, and whatever acts on one from `owned`."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import Http404

from jobs.api.refusal import Refusal
from jobs.models import Job, Membership
from jobs.states import FINISHED

ACTIVE = "active"
Viewer = AbstractBaseUser | AnonymousUser


class NotOwner(Refusal, PermissionDenied):
    """A 403, both on a page and in the API."""

    def __init__(self, job: Job) -> None:
        super().__init__(403, f"Job {job.pk} is shared with you to read. Only its owner, {job.owner}, can do this.")


def owned_by(user: Viewer) -> QuerySet[Job]:
    return Job.objects.filter(owner=user.pk).select_related("account__cluster", "owner", "group")


def visible_to(user: Viewer) -> QuerySet[Job]:
    """The user's own, and those shared with a group that has both the user and their owner. These are `is_foreign`."""
    groups = Membership.objects.filter(user=user.pk).values("group")
    has_owner = Exists(Membership.objects.filter(group=OuterRef("group"), user=OuterRef("owner")))
    jobs = Job.objects.filter(Q(owner=user.pk) | Q(has_owner, group__in=groups))
    marks = {"is_foreign": ~Q(owner=user.pk)}  # by name, it would be taken for a clash with the model's default
    return jobs.annotate(**marks).select_related("account__cluster", "owner", "group")


def get(user: Viewer, job_id: int) -> Job:
    if job := visible_to(user).filter(pk=job_id).first():
        return job
    raise Http404(f"You have no job {job_id}.")


def owned(user: Viewer, job_id: int) -> Job:
    if (job := get(user, job_id)).is_foreign:
        raise NotOwner(job)
    return job


def whose(jobs: QuerySet[Job], owner: str, group: str) -> QuerySet[Job]:
    """By the names of their owner and of the group that they are shared with. Empty: any."""
    names = {"owner__username": owner, "group__name": group}
    return jobs.filter(**{field: name.replace("\0", " ").strip() for field, name in names.items() if name.strip()})


def matching(jobs: QuerySet[Job], state: str, cluster: str, words: str) -> QuerySet[Job]:
    # PostgreSQL cannot even compare with a null character.
    state, cluster, words = (text.replace("\0", " ").strip() for text in (state, cluster, words))
    if state:
        jobs = jobs.exclude(state__in=FINISHED) if state == ACTIVE else jobs.filter(state=state)
    if cluster:
        jobs = jobs.filter(account__cluster__name=cluster)
    for word in words[:300].split():
        by_id = Q(pk=int(word.lstrip("#"))) if word.lstrip("#").isdecimal() else Q()
        jobs = jobs.filter(Q(name__icontains=word) | Q(entry__icontains=word) | by_id)
    return jobs
