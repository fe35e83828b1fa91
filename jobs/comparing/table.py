"""The comparison itself. It takes three queries, and the rows' summaries spare it the metrics' files."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from jobs import endings, series
from jobs.comparing import arguments, guessing
from jobs.comparing.choosing import Criteria
from jobs.models import Artifact, Job, Series
from jobs.states import State

MOST_COLUMNS = 200  # of arguments, and of metrics
JOB, STATE, ARGUMENT, METRIC = "job", "state", "argument:", "metric:"


@dataclass
class Row:
    """A metric that the job lacks is not in `metrics`, and one with no finite value is None."""

    id: int
    name: str
    state: str
    arguments: dict[str, str]
    metrics: dict[str, float | None] = field(default_factory=dict)
    points: int = 0
    has_model: bool = False


@dataclass(frozen=True)
class Comparison:
    """`metrics` tells for each whether higher is better. `rows` are ordered by `sort`, and `ranked` by `metric`."""

    rows: list[Row]
    arguments: list[str]
    metrics: dict[str, bool]
    metric: str
    sort: str
    ranked: list[Row]
    last: bool

    @property
    def best(self) -> Row | None:
        return next(iter(self.ranked), None)

    @property
    def best_with_model(self) -> Row | None:
        return next((row for row in self.ranked if row.has_model), None)

    def measure(self, metric: str) -> str:
        """Which of its values the rows have."""
        return "last" if self.last else self.direction(metric)

    def direction(self, metric: str) -> str:
        return "highest" if self.metrics[metric] else "lowest"


def compare(jobs: QuerySet[Job], criteria: Criteria) -> Comparison:
    """A metric or a column that no job has yet gives way to the default."""
    rows = _rows(jobs)
    differing = arguments.differing([row.arguments for row in rows.values()])[:MOST_COLUMNS]
    _add_metrics(rows, criteria)
    models = Artifact.objects.filter(job__in=list(rows), name=endings.MODEL, stage=Artifact.Stage.READY, empty=False)
    for job_id in models.order_by().values_list("job", flat=True):
        rows[job_id].has_model = True

    counts = Counter(name for row in rows.values() for name in row.metrics)
    names = sorted((name for name, _ in counts.most_common(MOST_COLUMNS)), key=series.order)
    metric = criteria.metric if criteria.metric in counts else guessing.main_metric(names)
    metrics = {name: criteria.higher_is_better(name) for name in ([metric, *names] if metric else [])}
    by_metric = f"{'-' if metrics[metric] else ''}{METRIC}{metric}" if metric else JOB
    columns = {JOB, STATE, *(ARGUMENT + name for name in differing), *(METRIC + name for name in metrics)}
    sort = criteria.sort if criteria.sort.removeprefix("-") in columns else by_metric
    every = list(rows.values())
    ranked = [row for row in _sorted(every, by_metric) if row.metrics.get(metric) is not None]
    return Comparison(_sorted(every, sort), differing, metrics, metric, sort, ranked, criteria.last)


def _rows(jobs: QuerySet[Job]) -> dict[int, Row]:
    rows = {}
    wanted = jobs.order_by("pk").values_list("pk", "name", "state", "entry", "arguments", "variables")
    for pk, name, state, entry, words, variables in wanted:
        given = {"entry point": entry} if entry else {}
        given |= arguments.named(words) | {f"${variable}": value for variable, value in variables.items()}
        rows[pk] = Row(pk, name, state, given)
    return rows


def _add_metrics(rows: dict[int, Row], criteria: Criteria) -> None:
    names = ("pk", "job", "name", "source", "points", "lowest", "highest", "last_x", "last_y")
    found = Series.objects.filter(job__in=list(rows)).values_list(*names, named=True)
    directions: dict[str, bool] = {}
    # As on a job's page, the hook's is shown, or else the log's latest.
    for each in sorted(found, key=lambda each: each.source == Series.Source.HOOK):
        summary: Any = each
        if each.last_x is None and each.points:  # from before summaries were kept
            series.sum_up(summary := Series(pk=each.pk, job_id=each.job, points=each.points))
        if each.name not in directions:
            directions[each.name] = criteria.higher_is_better(each.name)
        given = [summary.last_y] if criteria.last else [summary.lowest, summary.highest, summary.last_y]
        choose = max if directions[each.name] else min
        rows[each.job].metrics[each.name] = choose((value for value in given if value is not None), default=None)
        rows[each.job].points += each.points


def _sorted(rows: list[Row], sort: str) -> list[Row]:
    """Rows without a value are last either way, and equal ones keep the order of their numbers."""
    key = _key(sort.removeprefix("-"))
    known = sorted((row for row in rows if key(row) is not None), key=key, reverse=sort.startswith("-"))
    return known + [row for row in rows if key(row) is None]


def _key(column: str) -> Callable[[Row], Any]:
    name = column.partition(":")[2]
    if column.startswith(METRIC):
        return lambda row: row.metrics.get(name)
    if column.startswith(ARGUMENT):
        return lambda row: (
            None if row.arguments.get(name, "nan").lower() == "nan" else arguments.order(row.arguments[name])
        )
    states = State.values
    return lambda row: states.index(row.state) if column == STATE else row.id
