"""What a job's page loads or offers beside its HTML."""

import dataclasses

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.cache import never_cache

from jobs import downloads, logs, queries, series


@login_required
@never_cache
def charts(request: HttpRequest, job_id: int) -> HttpResponseBase:
    return JsonResponse(series.charts(queries.get(request.user, job_id)))


@login_required
@never_cache
def log_view(request: HttpRequest, job_id: int) -> HttpResponseBase:
    view = logs.view(queries.get(request.user, job_id), logs.offset(request.GET.get("offset", "")))
    return JsonResponse(dataclasses.asdict(view))


@login_required
@never_cache
def log(request: HttpRequest, job_id: int) -> HttpResponseBase:
    return downloads.log(request, queries.get(request.user, job_id))


@login_required
def input_file(request: HttpRequest, job_id: int, input_id: int) -> HttpResponseBase:
    return downloads.input_file(request, queries.get(request.user, job_id), input_id)


@login_required
def project(request: HttpRequest, job_id: int) -> HttpResponseBase:
    return downloads.project(request, queries.get(request.user, job_id))


@login_required
def artifact(request: HttpRequest, job_id: int, name: str) -> HttpResponseBase:
    return downloads.artifact(request, queries.get(request.user, job_id), name)
