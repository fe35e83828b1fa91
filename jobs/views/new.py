"""The form for a new job, which also resumes one."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from clusters import access, offers
from gpuportal.schedulers import site_options
from jobs import actions, checkpoints, protection, queries, shortages
from jobs.api.refusal import Refusal
from jobs.intake import archives, forecasting, origins, prefill, receiving, uploads
from jobs.intake.attachments import Attachments
from jobs.intake.draft import Draft
from jobs.intake.form import JobForm
from jobs.models import Job
from jobs.states import IllegalMove
from jobs.sweeps import making
from jobs.sweeps.form import SweepForm


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


@sensitive_post_parameters("git_url")
@login_required
def form(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        data = prefill.example(_user(request).pk) if "example" in request.GET else prefill.blank()
        data.update({name: request.GET[name] for name in ("cluster", "environment") if name in request.GET})
        return _offer(request, data)
    return _take(request, Draft.submit)


@login_required
def again(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.owned(request.user, job_id)
    data = prefill.like(job)
    if artifact := request.GET.get("from"):
        data["start_from"] = f"{job.pk}/{artifact}"
    return _offer(request, data, original=job)


@sensitive_post_parameters("git_url")
@login_required
def resume(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.owned(request.user, job_id)
    extra = {"resumed": job, "checkpoint": next(reversed(checkpoints.newest_chain(job)), None)}
    try:
        actions.check_resumable(job)
        if request.method == "POST":
            return _take(request, lambda draft: draft.resume(job.pk), **extra)
    except IllegalMove as error:
        messages.error(request, str(error))
        return redirect(job)
    data, suggested = prefill.like(job), shortages.suggested(job)
    for field, megabytes in suggested.items():
        data[field] = str(megabytes)
    return _offer(request, data, **extra, suggested=suggested)


@login_required
def options(request: HttpRequest) -> HttpResponse:
    """The pools and environments of the cluster that was just chosen."""
    return render(request, "jobs/options.html", _context(_with_defaults(request, request.GET.copy())))


@sensitive_post_parameters("git_url")
@login_required
@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    entered = JobForm(_user(request), request.POST, script_needed=False, pool_needed=True)
    return render(request, "jobs/preview.html", {"form": entered})


@sensitive_post_parameters("git_url")
@login_required
@require_POST
def forecast(request: HttpRequest) -> HttpResponse:
    """For the files that were just chosen. Nothing is stored."""
    attachments = Attachments(_user(request).pk, request.POST, request.FILES)
    attachments.check(script_needed=False)
    context = {
        "verdict": _verdict(attachments),
        "is_update": True,
        "code": attachments.code,
        "entry_errors": [error.message for field, error in attachments.errors if field in ("entry", "git_url")],
    }
    return render(request, "jobs/forecast.html", context)


def _verdict(attachments: Attachments) -> protection.Verdict | None:
    code = attachments.code
    return protection.Verdict(code.forecast(), protection.FORECAST) if code else None


def _take(request: HttpRequest, use: Callable[[Draft], Job], **extra: object) -> HttpResponse:
    data = request.POST.copy()
    data["arguments"] = data.get("arguments", "").replace("\r\n", "\n")  # browsers send every line break so
    entered = SweepForm(_user(request), data, request.FILES, pool_needed=True)
    if entered.is_valid():
        try:
            if entered.plan and "resumed" not in extra:
                return redirect(making.submit_or_try(entered.draft, entered.plan))
            return redirect(use(entered.draft))
        except Refusal as refusal:
            if refusal.status == 413:
                entered.add_error("files", ValidationError(str(refusal), uploads.TOO_LARGE))
            else:
                entered.add_error(None, str(refusal))
    context = {**_context(entered), **extra, "refused": True}
    return render(request, "jobs/new.html", context, status=413 if entered.too_large else 422)


def _offer(request: HttpRequest, data: QueryDict, **extra: object) -> HttpResponse:
    return render(request, "jobs/new.html", {**_context(_with_defaults(request, data)), **extra})


def _with_defaults(request: HttpRequest, data: QueryDict) -> JobForm:
    accounts = access.accounts_of(_user(request))
    if accounts and data.get("cluster") not in accounts:
        data["cluster"] = next(iter(accounts))
        for name in prefill.OF_A_CLUSTER:
            data.pop(name, None)
    if accounts and "pools" not in data:
        data["pools"] = accounts[str(data["cluster"])].cluster.pools.filter(enabled=True)[0].name
    return SweepForm(_user(request), data, script_needed=False, pool_needed=True)


def _context(entered: JobForm) -> dict[str, Any]:
    account = entered.accounts.get(entered["cluster"].value()) or next(iter(entered.accounts.values()), None)
    script, user_id = entered.attachments.script, entered.user.pk
    origin = None
    with contextlib.suppress(ValidationError):  # the form shows it
        origin = origins.resolve(entered.user, entered["start_from"].value() or "")
    entered.is_valid()  # which checks its files
    return {
        "form": entered,
        "verdict": _verdict(entered.attachments),
        "forecasting": forecasting,
        "archive_suffixes": receiving.ARCHIVE_SUFFIXES,
        "origin": origin,
        "account": account,
        "offers": account and offers.of(account),
        "has_site_options": any(entered[name].value() for name in site_options.NAMES),
        "is_project": bool(script and archives.is_archive(script)),
        "pools": account and account.cluster.pools.filter(enabled=True).prefetch_related("lengths"),
        "kept_script": script and uploads.keep(script, user_id),
        "kept_files": [uploads.keep(upload, user_id) for upload in entered.attachments.files],
        "most_script": settings.MAX_SCRIPT_BYTES,
        "most_upload": settings.MAX_UPLOAD_BYTES,
        "most_files": settings.MAX_UPLOAD_FILES,
    }
