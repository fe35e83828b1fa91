"""A job's page, and its buttons."""

from collections.abc import Callable

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobs import actions, hints, queries
from jobs.models import Job
from jobs.states import IllegalMove
from jobs.views import live, sections


@login_required
@never_cache
def page(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.get(request.user, job_id)
    hints.watch(job)
    rendered = sections.render(job, everything="all" in request.GET)
    news = live.news(dict.fromkeys(("logSize", "points", "readings"), "0"), rendered)
    return render(request, "jobs/detail.html", {"job": job, "sections": rendered, "news": news})


@login_required
@require_POST
def act(request: HttpRequest, job_id: int, action: Callable[[int], None]) -> HttpResponse:
    job = queries.owned(request.user, job_id)
    attempt(request, job, action)
    return redirect(job)


@login_required
@require_POST
def pin(request: HttpRequest, job_id: int, name: str, pinned: bool) -> HttpResponse:
    return act(request, job_id, lambda pk: actions.pin(pk, name, pinned))


@login_required
@require_POST
def delete(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.owned(request.user, job_id)
    if not attempt(request, job, actions.delete):
        return redirect(job)
    messages.success(request, f"Job {job.pk} is deleted.")
    return redirect("jobs:list")


def attempt(request: HttpRequest, job: Job, action: Callable[[int], object]) -> bool:
    try:
        action(job.pk)
    except (IllegalMove, Http404) as error:
        messages.error(request, str(error))
        return False
    return True
