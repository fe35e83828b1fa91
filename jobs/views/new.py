"""The form for a new job."""

from typing import Any, cast

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from clusters import access
from jobs import queries
from jobs.intake import prefill, uploads
from jobs.intake.form import JobForm


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


@login_required
def form(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _offer(request, prefill.example(_user(request).pk) if "example" in request.GET else prefill.blank())
    data = request.POST.copy()
    data["arguments"] = data.get("arguments", "").replace("\r\n", "\n")  # browsers send every line break so
    entered = JobForm(_user(request), data, request.FILES, pool_needed=True)
    if entered.is_valid():
        return redirect(entered.draft.submit())
    context = {**_context(entered), "refused": True}
    return render(request, "jobs/new.html", context, status=413 if entered.too_large else 422)


@login_required
def again(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.get(request.user, job_id)
    return _offer(request, prefill.like(job), original=job)


@login_required
def options(request: HttpRequest) -> HttpResponse:
    """The pools and environments of the cluster that was just chosen."""
    return render(request, "jobs/options.html", _context(_with_defaults(request, request.GET.copy())))


@login_required
@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    entered = JobForm(_user(request), request.POST, script_needed=False, pool_needed=True)
    return render(request, "jobs/preview.html", {"form": entered})


def _offer(request: HttpRequest, data: QueryDict, **extra: object) -> HttpResponse:
    return render(request, "jobs/new.html", {**_context(_with_defaults(request, data)), **extra})


def _with_defaults(request: HttpRequest, data: QueryDict) -> JobForm:
    accounts = access.accounts_of(_user(request))
    if accounts and data.get("cluster") not in accounts:
        data["cluster"] = next(iter(accounts))
        for name in ("environment", "pools", "job_length"):
            data.pop(name, None)
    if accounts and "pools" not in data:
        data["pools"] = accounts[str(data["cluster"])].cluster.pools.filter(enabled=True)[0].name
    return JobForm(_user(request), data, script_needed=False, pool_needed=True)


def _context(entered: JobForm) -> dict[str, Any]:
    account = entered.accounts.get(entered["cluster"].value()) or next(iter(entered.accounts.values()), None)
    script, user_id = entered.attachments.script, entered.user.pk
    return {
        "form": entered,
        "account": account,
        "pools": account and account.cluster.pools.filter(enabled=True).prefetch_related("lengths"),
        "kept_script": script and uploads.keep(script, user_id),
        "kept_files": [uploads.keep(upload, user_id) for upload in entered.attachments.files],
        "most_script": settings.MAX_SCRIPT_BYTES,
        "most_upload": settings.MAX_UPLOAD_BYTES,
        "most_files": settings.MAX_UPLOAD_FILES,
    }
