"""Lists in pages. The headers say what follows, so that a paged answer has the shape of a whole one."""

import bisect
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import Field, Query, Schema
from ninja.responses import NinjaJSONEncoder
from ninja.utils import contribute_operation_args

from jobs.models import Job
from jobs.queries import Found

TOTAL = "X-Total-Count"

Row = TypeVar("Row", bound=Model)


class Page(Schema):
    limit: int | None = Field(None, ge=1, le=1000, description="At most this many. By default, all.")
    offset: int = Field(0, ge=0, lt=2**31)


class NewestPage(Schema):
    """Of a list that grows without end."""

    limit: int = Field(100, ge=1, le=1000, description="At most this many.")
    offset: int = Field(0, ge=0, lt=2**31)
    before: int | None = Field(None, ge=1, lt=2**63)


@dataclass(frozen=True)
class Rows:
    """For a list that may be long: only the page's rows are read."""

    query: QuerySet[Any]
    shape: Callable[[Any], object]

    def __len__(self) -> int:
        return self.query.count()

    def __getitem__(self, part: slice) -> list[object]:
        return [self.shape(row) for row in self.query[part]]


def paged(route: Callable[..., Any]) -> Callable[..., HttpResponse]:
    """Gives `limit` and `offset` to a route that answers with a list, with `Rows`, or with either as its `items`."""

    @functools.wraps(route)
    def view(request: HttpRequest, page: Page, **arguments: Any) -> HttpResponse:
        answer = route(request, **arguments)
        rows = answer["items"] if isinstance(answer, dict) else answer
        total = len(rows)
        end = page.offset + (page.limit or total)
        items = rows[page.offset : end]
        body = {**answer, "items": items} if isinstance(answer, dict) else items
        response = JsonResponse(body, NinjaJSONEncoder, safe=False, headers={TOTAL: str(total)})
        if end < total:
            _link_next(request, response, offset=end)
        return response

    contribute_operation_args(view, "page", Page, Query(...))  # type: ignore[type-arg]
    return view


def newest_first(
    request: HttpRequest, response: HttpResponse, rows: QuerySet[Row], asked: NewestPage
) -> tuple[list[Row], int]:
    """A page, and how many rows there are in all. The next is named by id, so that new rows shift nothing."""
    total = response[TOTAL] = rows.count()
    older = rows if asked.before is None else rows.filter(pk__lt=asked.before)
    page = list(older.order_by("-pk")[asked.offset : asked.offset + asked.limit + 1])
    if len(page) > asked.limit:
        page.pop()
        _link_next(request, response, before=page[-1].pk)
    return page, total


def newest_jobs(request: HttpRequest, response: HttpResponse, found: Found, asked: NewestPage) -> tuple[list[Job], int]:
    """As `newest_first`."""
    response[TOTAL] = len(found)
    newer = 0 if asked.before is None else bisect.bisect_right(found.ids, -asked.before, key=operator.neg)
    end = newer + asked.offset + asked.limit
    if end < len(found):
        _link_next(request, response, before=found.ids[end - 1])
    return found[end - asked.limit : end], len(found)


def _link_next(request: HttpRequest, response: HttpResponse, **place: int) -> None:
    query = request.GET.copy()
    query.pop("offset", None)
    for name, value in place.items():
        query[name] = str(value)
    response["Link"] = f'<{request.build_absolute_uri(f"?{query.urlencode()}")}>; rel="next"'
