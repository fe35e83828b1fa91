"""The routes that tell staff what is free now."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router

from jobs.api.refusal import Refusal
from jobs.occupancy import exports, metrics, now

router = Router()


@router.get("/usage/now")
def usage_now(request: HttpRequest) -> dict[str, Any]:
    """Each cluster's GPUs as last counted, by pool and model, with the queue and the typical wait."""
    _require_staff(request)
    return exports.now_json(now.report())


@router.get("/metrics")
def prometheus_metrics(request: HttpRequest) -> HttpResponse:
    """GPUs, queues, jobs and connections, in Prometheus's text format."""
    _require_staff(request)
    return HttpResponse(metrics.text(), content_type=metrics.CONTENT_TYPE)


def _require_staff(request: HttpRequest) -> None:
    if not request.user.is_staff:
        raise Refusal(403, "Only staff see pool usage.")
