"""Tell cheaply which parts of a job's page a change has touched. Most changes are only of its log and progress."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max, Model, OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Length

from jobs import prepared
from jobs.models import Artifact, Event, Examination, Input, Job, Series, Start, Submission
from jobs.prepared import Query

# Of the sections, only the status may show these.
PROGRESS = (
    *("revision", "log_size", "metrics", "epoch", "epochs", "epochs_done"),
    *("step", "steps", "step_seconds", "seconds_left", "checkpoint_epoch", "checkpoint_step"),
)
FORWARD_ONLY = frozenset({"telemetry"})  # the other parts can come back to a mark that they had


@dataclass(frozen=True)
class Marks:
    """`parts` has a number for each of `views.parts` but the progress, which changes whenever that part would."""

    progress: dict[str, Any]
    points: int
    parts: dict[str, int]


def _columns(model: type[Model], *left_out: str) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if field.attname not in left_out]


def _own(model: Any, choose: Callable[[QuerySet[Any]], QuerySet[Any, Any]]) -> Query[Any]:
    return Query(lambda job: choose(QuerySet(model).filter(job=job)))


_SHOWN = _columns(Artifact, "contents", "needs", "marked", "due", "failures", "missing_since")
_FACTS = (*_columns(Job, *PROGRESS), "account__last_contact")
_POINTS = Subquery(
    Series.objects.filter(job=OuterRef("pk")).order_by().values("job").annotate(all=Sum("points")).values("all")
)
_JOB = Query(lambda job: Job.objects.filter(pk=job).values_list(_POINTS, *PROGRESS, *_FACTS))
_POINTS_ALONE = Query(lambda job: Job.objects.filter(pk=job).values_list(_POINTS))
_PARTS = {
    "facts": [
        _own(Input, lambda rows: rows.order_by().values_list("job").annotate(Count("pk"))),
        _own(Start, lambda rows: rows.values_list("pk", "pool", "python", "gpu_models", "packages").reverse()[:1]),
        _own(Submission, lambda rows: rows.values_list(*_columns(Submission, "offsets", "options"))),
    ],
    "files": [_own(Artifact, lambda rows: rows.exclude(stage=Artifact.Stage.PRUNED).values_list(*_SHOWN))],
    "events": [_own(Event, lambda rows: rows.order_by().values_list("job").annotate(Count("pk"), Max("pk")))],
    "telemetry": [_own(Examination, lambda rows: rows.values_list("start", "readings", Length("report")))],
}


def marks(job_id: int) -> Marks | None:
    """None if it has been deleted."""
    if not (jobs := _JOB.tuples(job_id)):
        return None
    points, *columns = jobs[0]
    progress = dict(zip(PROGRESS, columns, strict=False))
    progress["metrics"] = json.loads(progress["metrics"])
    prints = iter(prepared.fingerprints([query for queries in _PARTS.values() for query in queries], job_id))
    parts = {name: hash(tuple(next(prints) for _ in queries)) for name, queries in _PARTS.items()}
    parts["facts"] ^= hash(repr(columns[len(PROGRESS) :]))
    return Marks(progress, int(points or 0), parts)


def points(job_id: int) -> int:
    return sum(int(total or 0) for (total,) in _POINTS_ALONE.tuples(job_id))
