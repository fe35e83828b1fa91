"""Tell cheaply which parts of a job's page a change has touched. Most changes are only of its log and progress."""

import functools
import json
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import Count, Max, Model, QuerySet, Sum
from django.db.models.functions import Length

from jobs.models import Artifact, Event, Examination, Input, Job, Series, Start, Submission

# Of the sections, only the status may show these.
PROGRESS = (
    *("revision", "log_size", "metrics", "epoch", "epochs", "epochs_done"),
    *("step", "steps", "step_seconds", "seconds_left", "checkpoint_epoch", "checkpoint_step"),
)
_UNSHOWN = ("contents", "needs", "marked", "due", "failures", "missing_since")  # of an artifact


@dataclass(frozen=True)
class Marks:
    """`parts` has a number for each of `views.parts` but the progress, which changes whenever that part would."""

    progress: dict[str, Any]
    points: int
    parts: dict[str, int]


def marks(job_id: int) -> Marks | None:
    """None if it has been deleted."""
    with connection.cursor() as cursor:
        found = []
        for statement in _statements(job_id):
            cursor.execute(*statement)
            found.append(cursor.fetchall())
    jobs, points, telemetry, events, files, *facts = found
    if not jobs:
        return None
    progress = dict(zip(PROGRESS, jobs[0], strict=False))
    progress["metrics"] = json.loads(progress["metrics"])
    parts = {"facts": [jobs[0][len(PROGRESS) :], facts], "files": files, "events": events, "telemetry": telemetry}
    return Marks(progress, int(points[0][1]) if points else 0, {name: hash(repr(rows)) for name, rows in parts.items()})


@functools.lru_cache(maxsize=1024)
def _statements(job_id: int) -> list[tuple[str, Any]]:
    """Written once, as `queries.glance` is."""

    def own(model: Any) -> QuerySet[Any]:
        return QuerySet(model).filter(job=job_id)

    rows: list[QuerySet[Any, Any]] = [
        Job.objects.filter(pk=job_id).values_list(*PROGRESS, *_columns(Job, *PROGRESS), "account__last_contact"),
        own(Series).order_by().values_list("job").annotate(Sum("points")),
        own(Examination).values_list("start", "readings", Length("report")),
        own(Event).order_by().values_list("job").annotate(Count("pk"), Max("pk")),
        own(Artifact).exclude(stage=Artifact.Stage.PRUNED).values_list(*_columns(Artifact, *_UNSHOWN)),
        own(Input).order_by().values_list("job").annotate(Count("pk")),
        own(Start).values_list("pk", "pool", "python", "gpu_models", "packages").reverse()[:1],
        own(Submission).values_list(*_columns(Submission, "offsets", "options")),
    ]
    return [each.query.sql_with_params() for each in rows]


def _columns(model: type[Model], *left_out: str) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if field.attname not in left_out]
