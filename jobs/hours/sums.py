"""Sum starts' GPU-hours in the database.

A start is one or two pieces: what was kept, and what an eviction lost. Within a piece each figure grows at a constant
rate, so clipping it to a span, or sharing it among a chart's steps, needs only its two ends.

The whole days of a span are read from the tallies. Only its two edges, and the starts that are not tallied, are summed
from pieces. One statement reads both, so a start that is being tallied counts once.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import Case, F, Q, Value, When
from django.db.models.expressions import Combinable
from django.utils import timezone

from jobs.hours.spans import Span
from jobs.models import Start, tallies
from jobs.models.tallies import DAY, MONDAY, Tally

Key = tuple[int | None, str]  # an id, and a name within it
DIGITS = 6

_RATES = ("total", "lost", "saved", "measured", "idle")
_SPLITS = {Tally.Split.PLACE: {"cluster", "pool"}, Tally.Split.PERSON: {"owner", "group"}}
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
    SELECT key_id, key_name, since, until, begins, ends, gpus, evicted, measured, idle,
        measured_at_save, idle_at_save,
        {began} - {origin} AS began, {last_save} - {origin} AS last_save, COALESCE({ended} - {origin}, {now}) AS ended
    FROM ({starts}) AS chosen {fence}
), split AS (
    SELECT key_id, key_name, since, until, begins, ends, gpus, evicted, began, ended,
        CASE WHEN evicted THEN {greatest}(began, {least}(COALESCE(last_save, began), ended)) ELSE ended END AS kept,
        CASE WHEN evicted THEN measured_at_save ELSE measured END AS measured,
        CASE WHEN evicted THEN idle_at_save ELSE idle END AS idle
    FROM timed WHERE ended >= began {fence}
), pieces AS (
    SELECT key_id, key_name, begins AS starts, 0 AS evictions,
        {least}({greatest}(began, since), until) AS head, {greatest}({least}(kept, until), since) AS tail,
        gpus AS total, 0 AS lost, CASE WHEN evicted THEN gpus ELSE 0 END AS saved,
        measured / {greatest}(kept - began, measured / gpus, 0.001) AS measured,
        idle / {greatest}(kept - began, measured / gpus, 0.001) AS idle
    FROM split
    UNION ALL
    SELECT key_id, key_name, 0, ends,
        {least}({greatest}(kept, since), until), {greatest}({least}(ended, until), since), gpus, gpus, 0, 0, 0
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
        return Hours.sum((self, other))

    @classmethod
    def sum(cls, parts: Iterable["Hours"]) -> "Hours":
        return cls(*map(sum, zip(*(vars(part).values() for part in parts), strict=True)))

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


@dataclass(frozen=True)
class _Chosen:
    starts: Q
    key_id: Combinable
    key_name: Combinable | None = None

    @property
    def keys(self) -> dict[str, Any]:
        return {"key_id": self.key_id, "key_name": self.key_name or Value("")}


def totals(starts: Q, span: Span, key_id: str, key_name: str = "") -> dict[Key, Hours]:
    """By the values of one or two fields. `starts` may name a start's cluster, pool, owner and group."""
    sums = ", ".join(f"SUM({rate} * (tail - head)) / 3600" for rate in _RATES)
    tallied = ", ".join(f"{_seconds(rate)} / 3600" for rate in _RATES)
    select = " UNION ALL ".join(
        f"SELECT key_id, key_name, {figures}, SUM(starts), SUM(evictions) FROM {source} GROUP BY key_id, key_name"
        for figures, source in ((sums, "pieces"), (tallied, "tallied"))
    )
    found: dict[Key, Hours] = {}
    chosen = _Chosen(starts, F(key_id), F(key_name) if key_name else None)
    for pk, name, *figures in _run(select, span, chosen, [chosen], weeks=True):
        found[pk, name] = found[pk, name] + Hours(*figures) if (pk, name) in found else Hours(*figures)
    return {key: hours for key, hours in found.items() if hours.starts}


def by_step(starts: Q, span: Span, lines: Sequence[Q]) -> list[list[Hours]]:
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
    select = f"SELECT key_id, 0, {index}, {sums} FROM ({edges}) AS edges GROUP BY 1, 3"
    # A tally lies within one step. It switches no rate, and only adds to that step.
    within = f"(day - ({(span.origin - MONDAY).days})) / {span.step.days or 1}"
    tallied = ", ".join(f"0, -{_seconds(rate)}" for rate in _RATES)
    select += f" UNION ALL SELECT key_id, 1, {within}, {tallied} FROM tallied GROUP BY 1, 3"
    others = len(lines)
    line = Case(*(When(chosen, then=number) for number, chosen in enumerate(lines)), default=Value(others))
    # Most tallies are the others'. The whole has far fewer, so theirs are taken as the whole's less the lines'.
    sources = [_Chosen(starts, Value(others))]
    if lines:
        sources.append(_Chosen(starts & functools.reduce(operator.or_, lines), line))
    changes: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0] * 2 * len(_RATES))
    for number, is_tally, position, *figures in _run(select, span, _Chosen(starts, line), sources, span.step > DAY):
        key, rest = (number, int(position)), (others, int(position))
        changes[key] = [*map(operator.add, changes[key], figures)]
        if is_tally and key != rest:
            changes[rest] = [*map(operator.sub, changes[rest], figures)]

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


def _seconds(amount: str) -> str:
    return f"CAST(SUM({amount}) AS DOUBLE PRECISION) / {tallies.PER_SECOND}"


def _run(select: str, span: Span, pieced: _Chosen, sources: Sequence[_Chosen], weeks: bool) -> list[Any]:
    """`select` reads from `pieces`, which are those of `pieced`, and from `tallied`, which has all of `sources`."""
    now = timezone.now()
    if span.since >= now:
        return []
    past = Span(span.since, min(span.until, now))
    days = range((past.since - MONDAY) // DAY + 1, (past.until - MONDAY) // DAY) if span.step >= DAY else range(0)
    chosen, parameters = _starts(pieced, past, days, span.origin)
    texts, more = zip(*(_tallies(source, days, weeks) for source in sources), strict=True)
    dialect = _DIALECTS[connection.vendor]
    pieces = _PIECES.format(
        starts=chosen,
        origin=span.origin.timestamp(),
        now=(now - span.origin).total_seconds(),
        **{name: dialect["seconds"].format(name) for name in ("began", "last_save", "ended")},
        **dialect,
    )
    with connection.cursor() as cursor:
        cursor.execute(f"{pieces}, tallied AS ({' UNION ALL '.join(texts)}) {select}", sum(more, parameters))
        return list(cursor.fetchall())


def _starts(chosen: _Chosen, span: Span, days: range, origin: datetime) -> tuple[str, list[Any]]:
    """Each with the part of the span that no tally covers, and whether its beginning and its end count there."""
    columns = ("gpus", "began", "last_save", "ended", "evicted", "measured", "idle", "measured_at_save", "idle_at_save")
    rows = Start.objects.filter(chosen.starts, gpus__gt=0).order_by().values("tallied", *columns, **chosen.keys)
    source, own = rows.query.sql_with_params()
    # Each is a range of the index. With an OR between them SQLite would leave the index for the rows.
    parts: list[tuple[Span, int, str, list[Any]]] = [
        (span, 1, "tallied = FALSE AND ended IS NULL", []),
        (span, 1, "tallied = FALSE AND ended > %s", [span.since]),
    ]
    ending = "tallied = TRUE AND ended > %s AND ended < %s"
    head = Span(span.since, MONDAY + days.start * DAY) if days else span
    parts.append((head, 1, ending, [head.since, head.until + tallies.LONGEST]))
    if days:
        tail = Span(MONDAY + days.stop * DAY, span.until)
        latest = tail.until + tallies.LONGEST
        parts.append((tail, 0, f"{ending} AND began < %s", [tail.since, latest, tail.since]))
        parts.append((tail, 1, f"{ending} AND began >= %s", [tail.since - timedelta.resolution, latest, tail.since]))
    selects, parameters = [], []
    for part, begins, condition, moments in parts:
        since, until = ((edge - origin).total_seconds() for edge in (part.since, part.until))
        selects.append(
            f"SELECT source.*, CAST({since} AS DOUBLE PRECISION) AS since, CAST({until} AS DOUBLE PRECISION) AS until, "
            f"{begins} AS begins, CASE WHEN ended <= %s THEN 1 ELSE 0 END AS ends "
            f"FROM ({source}) AS source WHERE began < %s AND {condition}"
        )
        end, *edges = map(connection.ops.adapt_datetimefield_value, (part.until, *moments))
        parameters += [end, *own, end, *edges]
    return " UNION ALL ".join(selects), parameters


def _tallies(chosen: _Chosen, days: range, weeks: bool) -> tuple[str, list[Any]]:
    """The fewest rows that cover these days and tell apart what is asked about."""
    named = set().union(*map(_fields, (chosen.starts, *chosen.keys.values())))
    split = next((split for split, fields in _SPLITS.items() if named <= fields), Tally.Split.BOTH)
    rows = Tally.objects.filter(chosen.starts, split=split).values("days", "day", *tallies.AMOUNTS, **chosen.keys)
    source, own = rows.query.sql_with_params()
    first, last = days.start + -days.start % 7, days.stop - days.stop % 7
    periods = [(1, days.start, days.stop)]
    if weeks and first < last:
        periods = [(1, days.start, first), (7, first, last), (1, last, days.stop)]
    selects = (
        f"SELECT * FROM ({source}) AS source WHERE days = {length} AND day >= {head} AND day < {tail}"
        for length, head, tail in periods
    )
    return " UNION ALL ".join(selects), [*own] * len(periods)


def _fields(expression: Any) -> set[str]:
    if isinstance(expression, Case):
        return {name for case in expression.cases for name in _fields(case.condition)}
    if isinstance(expression, Q):
        names = (_fields(each) if isinstance(each, Q) else {each[0].partition("__")[0]} for each in expression.children)  # type: ignore[index]
        return set().union(*names)
    return {expression.name} if isinstance(expression, F) else set()  # type: ignore[attr-defined]
