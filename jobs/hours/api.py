from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Schema

from jobs import staff, usage
from jobs.hours import exports, history, spans

router = Router()


class Selection(Schema):
    since: str = ""
    until: str = ""
    by: str = ""
    group: str = ""
    counting: str = ""
    user: str = ""
    cluster: str = ""
    pool: str = ""


@router.get("/usage")
def pool_usage(
    request: HttpRequest,
    days: int = Query(spans.DAYS, ge=1, le=3660),  # type: ignore[type-arg]
    since: str = "",
    until: str = "",
) -> dict[str, Any]:
    staff.check(request.user)
    span = spans.read(since, until, days)
    reports, total = usage.report_over(span)
    pools = [{**vars(row), "cluster": row.pool.cluster.name, "pool": row.pool.name} for row in reports]
    return {"pools": pools, **vars(span), "total": total.fields()}


@router.get("/usage/history")
def usage_history(request: HttpRequest, selection: Query[Selection]) -> dict[str, Any]:
    return exports.as_json(history.read(request.user, selection.dict()))


@router.get("/usage/history.csv")
def usage_history_csv(request: HttpRequest, selection: Query[Selection], table: str = exports.ROWS) -> HttpResponse:
    return exports.as_csv(history.read(request.user, selection.dict()), table)
