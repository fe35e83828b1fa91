"""Finding a user's jobs. Everything that shows a job gets it here."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db.models import Q, QuerySet
from django.http import Http404

from jobs.models import Job
from jobs.states import FINISHED

ACTIVE = "active"


def visible_to(user: AbstractBaseUser | AnonymousUser) -> QuerySet[Job]:
    return Job.objects.filter(owner=user.pk).select_related("account__cluster")


def get(user: AbstractBaseUser | AnonymousUser, job_id: int) -> Job:
    if job := visible_to(user).filter(pk=job_id).first():
        return job
    raise Http404(f"You have no job {job_id}.")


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
