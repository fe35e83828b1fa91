"""A job's telemetry, its slowdown report and the buttons of its findings."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobs import downloads, queries
from jobs.doctoring import showing
from jobs.intake import remedying
from jobs.intake.form import JobForm
from jobs.states import IllegalMove


@login_required
@never_cache
def telemetry(request: HttpRequest, job_id: int) -> HttpResponse:
    return JsonResponse(showing.telemetry(queries.get(request.user, job_id)))


@login_required
@never_cache
def report(request: HttpRequest, job_id: int) -> HttpResponse:
    return downloads.slowdown_report(queries.get(request.user, job_id))


@login_required
@require_POST
def remedy(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.owned(request.user, job_id)
    try:
        chosen = remedying.find(job, request.POST.get("label", ""))
        entered = JobForm(cast(AbstractBaseUser, request.user), remedying.fields(job, chosen), pool_needed=True)
        if entered.is_valid():
            remedying.apply(job, chosen, entered.draft)
        else:
            messages.error(request, f"The job was not changed. {entered.problems}")
    except IllegalMove as error:
        messages.error(request, str(error))
    return redirect(job)
