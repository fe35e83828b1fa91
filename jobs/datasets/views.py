"""The Datasets page, and the routes that its uploader calls."""

import functools
from collections.abc import Callable
from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from clusters import access
from jobs.api.refusal import Refusal
from jobs.datasets import adding, keeping, naming, receiving
from jobs.models.datasets import Dataset


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


def _for_uploader(view: Callable[..., Dataset]) -> Callable[..., HttpResponse]:
    @functools.wraps(view)
    def answer(request: HttpRequest, **arguments: str) -> HttpResponse:
        try:
            dataset = view(request, **arguments)
        except Refusal as refusal:
            return JsonResponse({"detail": refusal.words}, status=refusal.status)
        except Http404 as error:
            return JsonResponse({"detail": str(error)}, status=404)
        return JsonResponse({"name": dataset.name, "received": dataset.received, "crc32": dataset.crc32})

    return answer


def _listed(request: HttpRequest) -> dict[str, Any]:
    datasets = list(keeping.of(_user(request)))
    return {"datasets": datasets, "is_changing": any(row.state == Dataset.State.CHECKING for row in datasets)}


@login_required
def page(request: HttpRequest) -> HttpResponse:
    problem, status = "", 200
    if request.method == "POST":
        try:
            adding.add(_user(request), request.POST)
            return redirect("datasets:list")
        except Refusal as refusal:
            problem, status = refusal.words, refusal.status
    context = {
        **_listed(request),
        "problem": problem,
        "entered": request.POST,
        "kind": next((kind for kind in ("path", "address") if kind in request.POST), "upload"),
        "accounts": access.accounts_of(_user(request)),
        "archive_suffix": naming.ARCHIVE_SUFFIX.pattern,
        "most_bytes": settings.MAX_DATASET_BYTES,
        "most_files": f"{settings.MAX_DATASET_FILES:,}",
        "kept_seconds": settings.KEEP_PARTIAL_SECONDS,
    }
    return render(request, "datasets/list.html", context, status=status)


@login_required
def table(request: HttpRequest) -> HttpResponse:
    return render(request, "datasets/table.html", _listed(request))


@login_required
@require_POST
def delete(request: HttpRequest) -> HttpResponse:
    try:
        keeping.delete(keeping.get(_user(request), request.POST.get("name", "")))
    except (Refusal, Http404) as refusal:
        messages.error(request, str(refusal))
    return redirect("datasets:list")


@login_required
@require_POST
@_for_uploader
def begin(request: HttpRequest) -> Dataset:
    return adding.add(_user(request), request.POST)[0]


@login_required
@require_http_methods(["GET", "PUT"])
@_for_uploader
def content(request: HttpRequest, name: str) -> Dataset:
    dataset = keeping.get(_user(request), name)
    if request.method == "PUT":
        receiving.receive(dataset, request)
    return dataset
