"""List, job and usage pages with 100,000 jobs, beside 10,000.

Each size is a `campus` behind its own `gpuportal start`. The requests below are made in turn over HTTP, for 20 rounds,
from the first that the server gets. The viewers are `user0` (staff, who owns about 30% of the jobs), `user30` (a lead
of user0's group) and `user151` (who has few jobs). Page numbers, jobs and words differ from round to round. A row gives
the p95 of its slowest kind of request, and the most queries that any of them makes, counted apart from the timing.
"""

import random
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import requests

from benchmarks.targets import serving
from benchmarks.targets.row import Row, p95

JOBS, FEWER, ROUNDS = 100_000, 10_000, 20
TARGET_SECONDS = 0.15
VIEWERS = STAFF, LEAD, MEMBER = "user0", "user30", "user151"

_YEAR = "/usage/history?since={year}"
REQUESTS = {
    "Job list": [
        *((viewer, "/jobs") for viewer in VIEWERS),
        (STAFF, "/jobs?page={page}"),
        (STAFF, "/jobs?state=succeeded&cluster=campus-htcondor"),
        (STAFF, "/jobs?q={word}"),
        (STAFF, "/jobs?q=nothing-{page}"),
        (LEAD, "/jobs?state=active"),
        (LEAD, "/jobs?owner=user0&group=lab0&page=3"),
    ],
    "GET /api/v1/jobs": [
        (STAFF, "/api/v1/jobs"),
        (STAFF, "/api/v1/jobs?q={word}&before={own}"),
        (LEAD, "/api/v1/jobs?state=failed"),
    ],
    "Job page": [(STAFF, "/jobs/{own}"), (LEAD, "/jobs/{shared}")],
    "Usage: Now": [(STAFF, "/usage")],
    "Usage: Over time, 30 days": [
        (STAFF, "/usage/history"),
        (STAFF, "/usage/history?by=user"),
        (MEMBER, "/usage/history"),
    ],
    "Usage: Over time, a year": [
        *((STAFF, f"{_YEAR}&{split}") for split in ("by=pool", "by=user", "by=group", "user=user0")),
        (LEAD, f"{_YEAR}&group=lab0"),
    ],
    "Usage: Needs attention": [(STAFF, "/usage/attention")],
}


@dataclass(frozen=True)
class _Figures:
    seconds: float
    queries: int

    def __str__(self) -> str:
        return f"p95 {serving.milliseconds(self.seconds)}, {self.queries} queries"


def measure(folder: Path) -> list[Row]:
    few, many = _measure(folder / "few", FEWER), _measure(folder / "many", JOBS)
    return [
        Row(
            f"{what}, {JOBS:,} jobs on {serving.database()}",
            str(many[what]),
            f"{FEWER:,} jobs: {few[what]}",
            f"p95 {serving.milliseconds(TARGET_SECONDS)}, no more queries",
            many[what].seconds <= TARGET_SECONDS and many[what].queries <= few[what].queries,
        )
        for what in REQUESTS
    ]


def _measure(folder: Path, jobs: int) -> dict[str, _Figures]:
    chance, kinds = random.Random(1), [kind for each in REQUESTS.values() for kind in each]
    seconds = defaultdict(list)
    with serving.portal_in(folder) as portal, requests.Session() as session:
        made = serving.inside(portal, "make_campus", jobs, VIEWERS)
        portal.start("--no-practice")
        for _ in range(ROUNDS):
            for viewer, pattern in kinds:
                url, began = portal.url + _path(pattern, made, chance), time.perf_counter()
                response = session.get(url, headers=made["headers"][viewer], allow_redirects=False, timeout=60)
                seconds[viewer, pattern].append(time.perf_counter() - began)
                assert response.status_code == 200, (url, response.status_code)
        counted = [(_path(pattern, made, chance), made["headers"][viewer]) for viewer, pattern in kinds]
        queries = dict(zip(kinds, serving.inside(portal, "count_queries", counted), strict=True))
    return {
        what: _Figures(max(p95(seconds[kind]) for kind in each), max(queries[kind] for kind in each))
        for what, each in REQUESTS.items()
    }


def _path(pattern: str, made: dict[str, Any], chance: random.Random) -> str:
    return pattern.format(
        year=datetime.now(UTC).date() - timedelta(days=364),
        page=chance.randint(1, len(made["own"]) // 50),
        word=chance.choice(("resnet", "bert+gan", "ablation", "train_vit")),
        own=chance.choice(made["own"]),
        shared=chance.choice(made["shared"]),
    )
