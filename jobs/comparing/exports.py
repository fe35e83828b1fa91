"""A comparison as a spreadsheet, its lines for a chart, and its best model."""

import re
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase

from jobs import downloads, endings, series, spreadsheets
from jobs.comparing import arguments
from jobs.comparing.table import Comparison
from jobs.models import Job, Series
from jobs.sweeps.spelling import brief

CHARTED = 18  # as many as a chart has colours and dashes for
CHART_POINTS = 500


def spreadsheet(comparison: Comparison) -> HttpResponse:
    """An option's column has no dashes, which a spreadsheet would take for a formula."""
    header = ["job", "name", "state", *(name.lstrip("-") for name in comparison.arguments)]
    header += [f"{name} ({comparison.measure(name)})" for name in comparison.metrics]
    rows = (
        [
            *(row.id, row.name, row.state),
            *(_cell(row.arguments.get(name)) for name in comparison.arguments),
            *(row.metrics.get(name) for name in comparison.metrics),
        ]
        for row in comparison.rows
    )
    return spreadsheets.response("comparison.csv", header, rows)


def _cell(text: str | None) -> object:
    """A number, unless it would lose its leading zeros or its last digits."""
    if text is None or (value := arguments.number(text)) is None or re.match(r"[-+]?(0\d|\d{16})", text):
        return text
    return int(text) if text.lstrip("+-").isdecimal() else value


def chart(comparison: Comparison) -> dict[str, Any]:
    """The first rows that have the metric, by their numbers, so that a job keeps its colour as the ranks change."""
    rows = {row.id: row for row in [row for row in comparison.rows if comparison.metric in row.metrics][:CHARTED]}
    found = Series.objects.filter(job__in=list(rows), name=comparison.metric)
    shown = {each.job_id: each for each in sorted(found, key=lambda each: each.source == Series.Source.HOOK)}
    lines = []
    for job_id, each in sorted(shown.items()):
        given = rows[job_id].arguments
        label = " ".join(f"{name.lstrip('-')}={given[name]}" for name in comparison.arguments if name in given)
        try:
            points = series.line(each, CHART_POINTS)
        except FileNotFoundError:  # its job has just been deleted
            continue
        label = brief(f"#{job_id} {label or rows[job_id].name}")
        lines.append({"job": job_id, "label": label, "axis": each.axis, "points": points})
    return {"metric": comparison.metric or None, "lines": lines}


def best_model(request: HttpRequest, jobs: QuerySet[Job], comparison: Comparison) -> HttpResponseBase:
    if (best := comparison.best_with_model) is None:
        if not comparison.metric:
            raise Http404("None of these jobs has reported a metric, so none is the best.")
        raise Http404(f"None of the jobs with a value for {comparison.metric} has a model yet.")
    response = downloads.artifact(request, jobs.get(pk=best.id), endings.MODEL, f"job-{best.id}-{endings.MODEL}")
    response["Gpuportal-Job"] = best.id
    return response
