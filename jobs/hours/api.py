from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Field, Query, Router, Schema

from jobs import staff, usage
from jobs.hours import exports, history, spans

router = Router()


class Period(Schema):
    since: str = ""
    until: str = ""
    days: int = Field(spans.DAYS, ge=1, le=3660)

    @property
    def span(self) -> spans.Span:
        return spans.read(self.since, self.until, self.days)


class Selection(Period):
    by: str = ""
    group: str = ""
    counting: str = ""
    user: str = ""
    cluster: str = ""
    pool: str = ""


@router.get("/usage")
def pool_usage(request: HttpRequest, period: Query[Period]) -> dict[str, Any]:
    staff.check(request.user)
    span = period.span
    reports, total = usage.report_over(span)
    pools = [{**vars(row), "cluster": row.pool.cluster.name, "pool": row.pool.name} for row in reports]
    return {"pools": pools, **vars(span), "total": total.fields()}


@router.get("/usage/history")
def usage_history(request: HttpRequest, selection: Query[Selection]) -> dict[str, Any]:
    return exports.as_json(_history(request, selection))


@router.get("/usage/history.csv")
def usage_history_csv(request: HttpRequest, selection: Query[Selection], table: str = exports.ROWS) -> HttpResponse:
    return exports.as_csv(_history(request, selection), table)


def _history(request: HttpRequest, selection: Selection) -> history.History:
    edges = {name: moment.isoformat() for name, moment in vars(selection.span).items()}
    return history.read(request.user, selection.dict() | edges)
