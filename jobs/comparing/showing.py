"""A comparison as a page shows it. Every control is a link, so that a poll can replace them all."""

import zlib
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, QuerySet, Sum
from django.http import HttpRequest, QueryDict
from django.urls import reverse
from django.utils.http import urlencode

from jobs.comparing import exports, table
from jobs.comparing.choosing import Criteria
from jobs.comparing.table import ARGUMENT, JOB, METRIC, STATE, Comparison, Row
from jobs.models import Job, Sweep

ROWS = 50


@dataclass(frozen=True)
class Column:
    """`order` is what aria-sort takes, or empty. `link` sorts by it, and `turn` changes a metric's direction."""

    title: str
    link: str
    order: str
    direction: str = ""
    turn: str = ""


def stamp(jobs: QuerySet[Job]) -> str:
    """Changes whenever one of them does."""
    return "{count}.{revisions}".format(**jobs.aggregate(count=Count("pk"), revisions=Sum("revision")))


def context(request: HttpRequest, jobs: QuerySet[Job], sweep: Sweep | None = None) -> dict[str, Any]:
    query = request.GET
    comparison = table.compare(jobs, Criteria.of(query))
    page = Paginator(comparison.rows, ROWS).get_page(query.get("page"))
    metric = comparison.metric
    having = [row for row in page if metric in row.metrics]
    charted = having[: exports.CHARTED]
    chart = urlencode({"jobs": ",".join(str(row.id) for row in charted), "metric": metric})
    return {
        "comparison": comparison,
        "page": page,
        "rows": [_cells(comparison, row) for row in page],
        "first_columns": [_column(query, comparison, JOB, "Job"), _column(query, comparison, STATE, "State")],
        "argument_columns": [_column(query, comparison, ARGUMENT + name, name) for name in comparison.arguments],
        "metric_columns": [_metric_column(query, comparison, name) for name in comparison.metrics],
        "choices": [(name, _link(query, metric=name, sort=None)) for name in sorted(comparison.metrics)],
        "best_value": comparison.best and comparison.best.metrics[metric],
        "model_value": comparison.best_with_model and comparison.best_with_model.metrics[metric],
        "other_value": _link(query, value=None if comparison.last else "last"),
        "export": _link(query, metric=metric, **({"sweep": str(sweep.pk), "jobs": None} if sweep else {})),
        "chart_url": f"{reverse('comparing:chart')}?{chart}" if charted else "",
        "chart_version": zlib.crc32(repr(sorted((row.id, row.points) for row in charted)).encode()),
        "charted": len(charted),
        "all_charted": len(charted) == sum(metric in row.metrics for row in comparison.rows),
    }


def _cells(comparison: Comparison, row: Row) -> dict[str, Any]:
    return {
        "job": row,
        "arguments": [row.arguments.get(name) for name in comparison.arguments],
        "metrics": [(name in row.metrics, row.metrics.get(name)) for name in comparison.metrics],
    }


def _column(query: QueryDict, comparison: Comparison, key: str, title: str, first: str = "") -> Column:
    order = {key: "ascending", f"-{key}": "descending"}.get(comparison.sort, "")
    sign = {"ascending": "-", "descending": ""}.get(order, first)
    return Column(title, _link(query, sort=sign + key), order)


def _metric_column(query: QueryDict, comparison: Comparison, name: str) -> Column:
    is_higher = comparison.metrics[name]
    column = _column(query, comparison, METRIC + name, name, "-" if is_higher else "")
    now, other = ("highest", "lowest") if is_higher else ("lowest", "highest")
    turned = query.copy()
    turned.setlist(now, [each for each in query.getlist(now) if each != name])
    turned.appendlist(other, name)
    return Column(name, column.link, column.order, now, _link(turned))


def _link(query: QueryDict, **changes: str | None) -> str:
    """To the first page."""
    changed = query.copy()
    for name, value in {"stamp": None, "page": None, **changes}.items():
        changed.setlist(name, [value] if value else [])
    return f"?{changed.urlencode()}"
