"""The routes that tell staff what is free now."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router

from jobs import inert, staff
from jobs.occupancy import exports, metrics, now

router = Router()


@router.get("/usage/now")
def usage_now(request: HttpRequest) -> dict[str, Any]:
    """Each cluster's GPUs as last counted, by pool and model, with the queue and the typical wait."""
    staff.check(request.user)
    return exports.now_json(now.report())


@router.get("/metrics")
def prometheus_metrics(request: HttpRequest) -> HttpResponse:
    """GPUs, queues, jobs and connections, in Prometheus's text format."""
    staff.check(request.user)
    return inert.text(HttpResponse(metrics.text(), content_type=metrics.CONTENT_TYPE))
