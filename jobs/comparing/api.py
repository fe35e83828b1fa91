from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router, Schema

from jobs.api import paging
from jobs.api.refusal import Refusal
from jobs.comparing import choosing, exports, table
from jobs.comparing.table import Comparison
from jobs.models import Job
from jobs.sweeps.spelling import brief

Json = dict[str, Any]
router = Router()


class Asked(Schema):
    jobs: list[str] = []
    sweep: int | None = None
    metric: str = ""
    sort: str = ""
    lowest: list[str] = []
    highest: list[str] = []
    value: Literal["best", "last"] = "best"


def _compare(request: HttpRequest, asked: Asked) -> tuple[QuerySet[Job], Comparison]:
    """A page lets a misspelt name give way to the default. A program would then take the wrong model for the best."""
    try:
        jobs = choosing.jobs(request.user, request.GET)
    except ValidationError as error:
        raise Refusal.of_fields(error.message_dict) from None
    choosing.watch(jobs)
    comparison = table.compare(jobs, choosing.Criteria.of(request.GET))
    named = {"metric": [asked.metric], "lowest": asked.lowest, "highest": asked.highest}
    for field, names in named.items() if comparison.metrics else ():
        if odd := next((name for name in names if name and name not in comparison.metrics), None):
            known = ", ".join(comparison.metrics)
            raise Refusal.of_fields({field: [f"None of these jobs has a metric “{brief(odd)}”. They have {known}."]})
    if asked.sort not in ("", comparison.sort):
        advice = "Choose job, state, argument:NAME or metric:NAME of a column, with - before it for descending."
        raise Refusal.of_fields({"sort": [advice]})
    return jobs, comparison


@router.get("/compare")
@paging.paged
def compare(request: HttpRequest, asked: Query[Asked]) -> Json:
    _, comparison = _compare(request, asked)
    return {
        "metric": comparison.metric or None,
        "directions": {name: comparison.direction(name) for name in comparison.metrics},
        "arguments": comparison.arguments,
        "best": comparison.best and comparison.best.id,
        "best_model": comparison.best_with_model and comparison.best_with_model.id,
        "items": [
            {
                **{name: getattr(row, name) for name in ("id", "name", "state", "metrics", "has_model")},
                "arguments": {name: row.arguments.get(name) for name in comparison.arguments},
            }
            for row in comparison.rows
        ],
        "count": len(comparison.rows),
    }


@router.get("/compare/chart")
def compare_chart(request: HttpRequest, asked: Query[Asked]) -> Json:
    return exports.chart(_compare(request, asked)[1])


@router.get("/compare/csv")
def compare_csv(request: HttpRequest, asked: Query[Asked]) -> HttpResponseBase:
    return exports.spreadsheet(_compare(request, asked)[1])


@router.get("/compare/model")
def best_model(request: HttpRequest, asked: Query[Asked]) -> HttpResponseBase:
    return exports.best_model(request, *_compare(request, asked))
