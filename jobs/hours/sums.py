"""Sum starts' GPU-hours in the database.

A start is one or two pieces: what was kept, and what an eviction lost. Within a piece each figure grows at a constant
rate, so clipping it to a span, or sharing it among a chart's steps, needs only its two ends.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.db.models.expressions import Combinable
from django.utils import timezone

from jobs.hours.spans import Span
from jobs.models import Start

Key = tuple[int | None, str]  # an id, and a name within it
DIGITS = 6

_RATES = ("total", "lost", "saved", "measured", "idle")
# Django's own arithmetic on times calls back into Python for each row on SQLite.
_DIALECTS = {
    "sqlite": {
        "seconds": "ROUND((julianday({}) - 2440587.5) * 86400000) / 1000",
        "least": "MIN",
        "greatest": "MAX",
        "floor": "CAST({} AS INTEGER)",
        "fence": "LIMIT -1 OFFSET 0",
    },
    "postgresql": {
        "seconds": "date_part('epoch', {})",
        "least": "LEAST",
        "greatest": "GREATEST",
        "floor": "FLOOR({})",
        "fence": "OFFSET 0",
    },
}
# Times are in seconds from the span's origin. A fence keeps a step from being worked out anew wherever it is used.
_PIECES = """
WITH timed AS (
    SELECT key_id, key_name, gpus, evicted, measured, idle, measured_at_save, idle_at_save,
        {began} - {origin} AS began, {last_save} - {origin} AS last_save, COALESCE({ended} - {origin}, {now}) AS ended
    FROM ({starts}) AS chosen {fence}
), split AS (
    SELECT key_id, key_name, gpus, evicted, began, ended,
        CASE WHEN evicted THEN {greatest}(began, {least}(COALESCE(last_save, began), ended)) ELSE ended END AS kept,
        CASE WHEN evicted THEN measured_at_save ELSE measured END AS measured,
        CASE WHEN evicted THEN idle_at_save ELSE idle END AS idle
    FROM timed WHERE ended >= began {fence}
), pieces AS (
    SELECT key_id, key_name, 1 AS starts, 0 AS evictions,
        {least}({greatest}(began, {since}), {until}) AS head, {greatest}({least}(kept, {until}), {since}) AS tail,
        gpus AS total, 0 AS lost, CASE WHEN evicted THEN gpus ELSE 0 END AS saved,
        measured / {greatest}(kept - began, measured / gpus, 0.001) AS measured,
        idle / {greatest}(kept - began, measured / gpus, 0.001) AS idle
    FROM split
    UNION ALL
    SELECT key_id, key_name, 0, CASE WHEN ended <= {until} THEN 1 ELSE 0 END,
        {least}({greatest}(kept, {since}), {until}), {greatest}({least}(ended, {until}), {since}), gpus, gpus, 0, 0, 0
    FROM split WHERE evicted
)
"""


@dataclass(frozen=True)
class Hours:
    """GPU-hours. `useful`, `idle` and `lost` add up to `total`. The others are parts of those three."""

    total: float = 0
    lost: float = 0
    saved: float = 0
    measured: float = 0  # of those that were not lost, the ones that telemetry covers
    known_idle: float = 0
    starts: int = 0
    evictions: int = 0

    def __add__(self, other: "Hours") -> "Hours":
        return Hours(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def useful(self) -> float:
        return max(0, self.total - self.lost - self.known_idle)

    @property
    def unmeasured(self) -> float:
        """Of the useful hours, those in which a GPU may have been idle unseen."""
        return max(0, self.total - self.lost - self.measured)

    @property
    def idle(self) -> float | None:
        return None if round(self.unmeasured, DIGITS) and not round(self.measured, DIGITS) else self.known_idle

    @property
    def is_partly_measured(self) -> bool:
        """No start has samples from its first second to its last, so a little is left over even at best."""
        return self.idle is not None and self.unmeasured > 0.05 * (self.total - self.lost) > 0

    def fields(self) -> dict[str, Any]:
        """As the API and the CSV files name them."""
        parts = {name: getattr(self, name) for name in ("useful", "idle", "lost", "saved", "unmeasured")}
        named = {"gpu_hours": self.total, **{f"{name}_gpu_hours": hours for name, hours in parts.items()}}
        return {name: None if hours is None else round(float(hours), 9) for name, hours in named.items()}


def totals(starts: QuerySet[Start], span: Span, key_id: str, key_name: str = "") -> dict[Key, Hours]:
    """By the values of one or two fields."""
    sums = ", ".join(f"SUM({rate} * (tail - head)) / 3600" for rate in _RATES)
    select = f"SELECT key_id, key_name, {sums}, SUM(starts), SUM(evictions) FROM pieces GROUP BY key_id, key_name"
    rows = _run(select, starts, span, F(key_id), F(key_name) if key_name else Value(""))
    return {(pk, name): Hours(*figures) for pk, name, *figures in rows}


def by_step(starts: QuerySet[Start], span: Span, lines: Sequence[Q]) -> list[list[Hours]]:
    """For the starts of each of `lines`, and then for all others: their hours in each of the span's steps."""
    step, count = span.step.total_seconds(), len(span.steps)
    index = _DIALECTS[connection.vendor]["floor"].format(f"moment / {step}")
    # A piece's head switches its rates on, and its tail switches them off.
    edges = " UNION ALL ".join(
        f"SELECT key_id, {end} AS moment, {', '.join(f'{sign}{rate} AS {rate}' for rate in _RATES)} "
        "FROM pieces WHERE tail > head"
        for end, sign in (("head", ""), ("tail", "-"))
    )
    sums = ", ".join(f"SUM({rate}), SUM({rate} * moment)" for rate in _RATES)
    select = f"SELECT key_id, {index}, {sums} FROM ({edges}) AS edges GROUP BY 1, 2"
    line = Case(*(When(chosen, then=number) for number, chosen in enumerate(lines)), default=Value(len(lines)))
    changes: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0] * 2 * len(_RATES))
    for number, position, *figures in _run(select, starts, span, line, Value("")):
        changes[number, int(position)] = figures

    found: list[list[Hours]] = []
    for number in range(len(lines) + 1):
        found.append([])
        rates = [0.0] * len(_RATES)
        for position in range(count):
            switched, moments = changes[number, position][::2], changes[number, position][1::2]
            parts = zip(rates, switched, moments, strict=True)
            seconds = [rate * step + change * (position + 1) * step - moment for rate, change, moment in parts]
            total, lost, saved, measured, idle = (max(0, round(each, 4)) / 3600 for each in seconds)
            found[-1].append(Hours(total, lost, saved, measured, idle))
            rates = [rate + change for rate, change in zip(rates, switched, strict=True)]
    return found


def _run(select: str, starts: QuerySet[Start], span: Span, key_id: Combinable, key_name: Combinable) -> list[Any]:
    now = timezone.now()
    if span.since >= now:
        return []
    past = dataclasses.replace(span, until=min(span.until, now))
    columns = ("gpus", "began", "last_save", "ended", "evicted", "measured", "idle", "measured_at_save", "idle_at_save")
    rows = starts.filter(gpus__gt=0, began__lt=past.until).order_by().values(*columns, key_id=key_id, key_name=key_name)
    # Apart, since with an OR between them SQLite would leave the index for the rows.
    chosen, parameters = (
        rows.filter(ended__gt=past.since).union(rows.filter(ended=None), all=True).query.sql_with_params()
    )
    dialect, origin = _DIALECTS[connection.vendor], span.origin
    pieces = _PIECES.format(
        starts=chosen,
        origin=origin.timestamp(),
        **{name: (moment - origin).total_seconds() for name, moment in {**vars(past), "now": now}.items()},
        **{name: dialect["seconds"].format(name) for name in ("began", "last_save", "ended")},
        **dialect,
    )
    with connection.cursor() as cursor:
        cursor.execute(pieces + select, parameters)
        return list(cursor.fetchall())
