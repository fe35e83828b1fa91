"""What a job's page loads or offers beside its HTML."""

import dataclasses

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.cache import never_cache

from jobs import downloads, logs, queries, series

CHART_POINTS = 2000


@login_required
@never_cache
def charts(request: HttpRequest, job_id: int) -> HttpResponseBase:
    shown = series.shown(queries.get(request.user, job_id))
    lines = [[each.name, series.thin(series.points(each), CHART_POINTS)] for each in shown]
    return JsonResponse({"series": lines, "axes": {each.name: each.axis for each in shown}})


@login_required
@never_cache
def log_view(request: HttpRequest, job_id: int) -> HttpResponseBase:
    offset = request.GET.get("offset", "")[:18]
    view = logs.view(queries.get(request.user, job_id), int(offset) if offset.isdecimal() else 0)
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
