"""A range of time as people ask for it, and the steps in which a chart shows it."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.utils import timezone

from jobs.api.refusal import Refusal
from jobs.models.tallies import MONDAY

DAYS = 30
MOST_STEPS = 130
_STEPS = (timedelta(minutes=5), timedelta(hours=1), timedelta(days=1), timedelta(weeks=1))
_YEARS = range(1970, 3000)


@dataclass(frozen=True)
class Span:
    """From `since`, up to but without `until`."""

    since: datetime
    until: datetime

    @classmethod
    def last(cls, days: int = DAYS) -> "Span":
        now = timezone.now()
        return cls(now - timedelta(days=days), now)

    @property
    def step(self) -> timedelta:
        least = (self.until - self.since) / MOST_STEPS
        return next((step for step in _STEPS if step >= least), _STEPS[-1] * math.ceil(least / _STEPS[-1]))

    @property
    def origin(self) -> datetime:
        """Where the first step begins: on the hour, at midnight in UTC, or on a Monday."""
        return self.since - (self.since - MONDAY) % min(self.step, _STEPS[-1])

    @property
    def steps(self) -> list["Span"]:
        step, origin = self.step, self.origin
        edges = [origin + index * step for index in range(math.ceil((self.until - origin) / step))]
        return [Span(max(edge, self.since), min(edge + step, self.until)) for edge in edges]


def read(since: str, until: str, days: int = DAYS) -> Span:
    """A day as `until` is included. Without `since`, the span is the `days` before its end."""
    end = _moment("until", until, to_days_end=True) or timezone.now()
    begin = _moment("since", since, to_days_end=False) or end - timedelta(days=days)
    if begin >= end:
        problem = "It must be before “until”." if until.strip() else "It lies in the future."
        raise Refusal.of_fields({"since": [problem]})
    return Span(begin, end)


def _moment(field: str, text: str, to_days_end: bool) -> datetime | None:
    if not (text := text.strip()):
        return None
    # An offset's plus sign becomes a space if it is put into an address as it is.
    text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        problem = f"“{text[:40]}” is not a date. Write a day as 2026-03-01, or a moment as 2026-03-01T14:00Z."
        raise Refusal.of_fields({field: [problem]}) from None
    if moment.year not in _YEARS:
        raise Refusal.of_fields({field: [f"Choose a year from {_YEARS[0]} to {_YEARS[-1]}."]})
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment + timedelta(days=1) if to_days_end and _is_day(text) else moment


def _is_day(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True
