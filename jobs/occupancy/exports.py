"""Occupancy as JSON and as CSV."""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from django.http import HttpResponse

from jobs import spreadsheets
from jobs.occupancy import history
from jobs.occupancy.history import History
from jobs.occupancy.now import ClusterNow, Figures, Row

_FIGURES = [field.name for field in dataclasses.fields(Figures)]


def now_json(clusters: list[ClusterNow]) -> dict[str, Any]:
    return {
        "clusters": [
            {
                "cluster": each.cluster.name,
                "scheduler": each.cluster.scheduler,
                "counted": each.counted,
                "age_seconds": None if each.age_seconds is None else round(each.age_seconds, 1),
                "stale": each.is_stale,
                **_row_json(each.whole),
                "pools": [{"pool": name, **_row_json(row), **_wait(row)} for name, row in each.pools.items()],
            }
            for each in clusters
        ]
    }


def now_csv(clusters: list[ClusterNow]) -> HttpResponse:
    """`level` keeps the rows that sum others apart from them."""
    header = [
        "level",
        "cluster",
        "pool",
        "model",
        *_FIGURES,
        "queued",
        "wait_seconds",
        "wait_starts",
        "counted",
        "stale",
    ]

    def rows(each: ClusterNow) -> Iterator[list[object]]:
        age = [_time(each.counted), str(each.is_stale).lower()] if each.counted else [None, None]
        for pool, row in [("", each.whole), *each.pools.items()]:
            level, names = "pool" if pool else "cluster", [each.cluster.name, pool]
            yield [level, *names, "", *vars(row.figures).values(), row.queued, *_wait(row).values(), *age]
            for model, figures in row.models.items():
                yield [f"{level} model", *names, model, *vars(figures).values(), None, None, None, *age]

    return spreadsheets.response("gpus-now.csv", header, (row for each in clusters for row in rows(each)))


def history_json(past: History) -> dict[str, Any]:
    pools = [
        {"cluster": pool.cluster.name, "pool": pool.name, "title": pool.title, **counts}
        for pool, counts in past.pools.items()
    ]
    return {"times": past.times, "pools": pools}


def history_csv(past: History, name: str) -> HttpResponse:
    rows = (
        [_time(datetime.fromtimestamp(time, UTC)), pool.cluster.name, pool.name, *means]
        for pool, counts in past.pools.items()
        for time, *means in zip(past.times, *counts.values(), strict=True)
        if means[0] is not None
    )
    return spreadsheets.response(f"occupancy-{name}.csv", ["time", "cluster", "pool", *history.COUNTS], rows)


def _row_json(row: Row) -> dict[str, Any]:
    models = [{"model": model, **vars(figures)} for model, figures in row.models.items()]
    return {**vars(row.figures), "queued": row.queued, "models": models}


def _wait(row: Row) -> dict[str, float | None]:
    seconds, starts = (round(row.wait.seconds, 1), row.wait.starts) if row.wait else (None, None)
    return {"wait_seconds": seconds, "wait_starts": starts}


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
