"""A history as JSON and as CSV."""

from typing import Any

from django.http import HttpResponse

from jobs import spreadsheets
from jobs.api.refusal import Refusal
from jobs.hours.history import POOL, History
from jobs.hours.sums import Hours

ROWS, STEPS = "rows", "steps"


def as_json(history: History) -> dict[str, Any]:
    return {**as_chart(history), "rows": [{**row.names, **_counted(row.hours)} for row in history.rows]}


def as_chart(history: History) -> dict[str, Any]:
    return {
        **vars(history.span),
        "by": history.by,
        "scope": history.scope,
        "total": _counted(history.total),
        "step_seconds": int(history.span.step.total_seconds()),
        "steps": [{**vars(step), **hours.fields()} for step, hours in history.steps],
        "lines": [
            {"label": line.label, "gpu_hours": [round(hours.total, 9) for hours in line.hours]}
            for line in history.lines
        ],
    }


def as_csv(history: History, table: str) -> HttpResponse:
    """An idle figure that is unknown is an empty cell."""
    rows: list[list[object]]
    if table == ROWS:
        header = [*(["cluster", "pool"] if history.by == POOL else [history.by]), *_counted(Hours())]
        rows = [[*row.names.values(), *_counted(row.hours).values()] for row in history.rows]
    elif table == STEPS:
        header = ["since", "until", *Hours().fields()]
        rows = [
            [*(f"{edge:%Y-%m-%d %H:%M:%S}" for edge in vars(step).values()), *hours.fields().values()]
            for step, hours in history.steps
        ]
    else:
        raise Refusal.of_fields({"table": [f"Choose {ROWS} or {STEPS}."]})
    subject = f"by-{history.by}" if table == ROWS else "over-time"
    return spreadsheets.response(f"gpu-hours-{subject}-{history.span.since:%Y-%m-%d}.csv", header, rows)


def _counted(hours: Hours) -> dict[str, Any]:
    return {**hours.fields(), "starts": hours.starts, "evictions": hours.evictions}
