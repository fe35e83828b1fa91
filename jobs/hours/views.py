from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from jobs import units
from jobs.api.refusal import Refusal
from jobs.hours import exports, history
from jobs.hours.history import GROUP, POOL, USER, History, Row

ROWS_PER_PAGE = 100
_PRESETS = {"Today": 1, "7 days": 7, "30 days": 30, "90 days": 90, "A year": 365}


@login_required
def page(request: HttpRequest) -> HttpResponse:
    today = timezone.now().date()
    context = {
        "groups": history.led_by(request.user).values_list("name", flat=True),
        "presets": {label: str(today - timedelta(days=days - 1)) for label, days in _PRESETS.items()},
    }
    try:
        chosen = history.read(request.user, request.GET)
    except Refusal as refusal:
        return _refused(request, refusal, context)
    return render(request, "usage/history.html", context | _shown(request, chosen))


@login_required
def download(request: HttpRequest) -> HttpResponse:
    try:
        return exports.as_csv(history.read(request.user, request.GET), request.GET.get("table", exports.ROWS))
    except Refusal as refusal:
        return _refused(request, refusal, {})


def _refused(request: HttpRequest, refusal: Refusal, context: dict[str, Any]) -> HttpResponse:
    if refusal.status == 403:
        raise PermissionDenied(str(refusal))
    asked = {name: request.GET.get(name, "") for name in ("since", "until", "by", "counting", GROUP)}
    return render(request, "usage/history.html", {**context, **asked, "problem": refusal}, status=refusal.status)


def _shown(request: HttpRequest, chosen: History) -> dict[str, Any]:
    rows = Paginator(chosen.rows, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    span, step = chosen.span, chosen.span.step
    return {
        "history": chosen,
        "since": str(span.since.date()),
        "until": str((span.until - timedelta(microseconds=1)).date()),
        "by": chosen.by,
        "counting": chosen.counting,
        GROUP: chosen.filters.get(GROUP, ""),
        "narrowed": {
            name: (value, _address(request, **{name: ""})) for name, value in chosen.filters.items() if name != GROUP
        },
        "page": rows,
        "rows": [(row, _closer(request, chosen, row)) for row in rows],
        "step": {1: "day", 7: "week"}.get(step.days) or units.duration(step.total_seconds()).replace("1 h", "hour"),
        "is_daily": bool(step.days),
        "steps": [(each, hours) for each, hours in chosen.steps if hours.total],
        "chart": exports.as_chart(chosen),
    }


def _closer(request: HttpRequest, chosen: History, row: Row) -> str:
    """The address of that row alone, split in another way."""
    if None in row.names.values() or row.names.items() <= chosen.filters.items():
        return ""
    if chosen.scope == "own":
        return _address(request, **row.names, user=request.user.get_username()) if chosen.by != USER else ""
    return _address(request, **row.names, by=POOL if chosen.by == USER else USER)


def _address(request: HttpRequest, **changes: str | None) -> str:
    asked = {**request.GET.dict(), "page": "", **changes}
    return "?" + urlencode({name: value for name, value in asked.items() if value})
