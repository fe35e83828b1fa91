"""From a trial to the real job."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from jobs import actions, queries
from jobs.intake import prefill
from jobs.intake.form import JobForm


@login_required
@require_POST
def submit_real(request: HttpRequest, job_id: int) -> HttpResponse:
    trial = queries.owned(request.user, job_id)
    if not trial.is_trial:
        messages.error(request, "This job is not a trial run. Choose “Edit and run again” to repeat it.")
        return redirect(trial)
    if real := actions.real_job(trial):  # the button of a page that is out of date
        messages.info(request, f"The real job of trial {trial.pk} has already been submitted. This is it.")
        return redirect(real)
    entered = JobForm(cast(AbstractBaseUser, request.user), prefill.like(trial), pool_needed=True)
    if not entered.is_valid():
        messages.error(request, f"The job was not submitted. {entered.problems}")
        return redirect("jobs:again", trial.pk)
    real = entered.draft.submit()
    actions.note_real_job(trial.pk, real)
    return redirect(real)
