"""GPU-hours summed ahead, by day and by week. A start is either `tallied` and in here, or is summed when asked for."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import connection, models

from clusters.models import Cluster

MONDAY = datetime(1969, 12, 29, tzinfo=UTC)
DAY = timedelta(days=1)
LONGEST = timedelta(days=15)  # a longer start is never tallied, which bounds the search for those that cross a midnight
PER_SECOND = 10**6  # amounts are whole numbers, so that taking a start out again leaves nothing

SOURCES = (
    *("cluster_id", "pool", "owner_id", "group_id", "gpus", "began", "last_save", "ended", "evicted"),
    *("measured", "idle", "measured_at_save", "idle_at_save"),
)
KEY = ("split", "days", "day", "cluster_id", "pool", "owner_id", "group_id")
AMOUNTS = ("total", "lost", "saved", "measured", "idle", "starts", "evictions")


class Tally(models.Model):
    """Rows with the same key add up. So a correction is one more row, and no writer waits for another."""

    class Split(models.IntegerChoices):
        """Each start is in all three. The first two are far fewer rows."""

        PLACE = 1  # cluster and pool
        PERSON = 2  # owner and group
        BOTH = 3

    split = models.PositiveSmallIntegerField()
    days = models.PositiveSmallIntegerField(help_text="1 or 7.")
    day = models.IntegerField(help_text="Its first, counted from MONDAY.")
    cluster = models.ForeignKey(Cluster, models.SET_NULL, null=True, related_name="+", db_index=False)
    pool = models.CharField(max_length=100, blank=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)
    group = models.ForeignKey("Group", models.SET_NULL, null=True, related_name="+", db_index=False)

    total = models.BigIntegerField()
    lost = models.BigIntegerField()
    saved = models.BigIntegerField()
    measured = models.BigIntegerField()
    idle = models.BigIntegerField()
    starts = models.IntegerField(help_text="Those that began in it.")
    evictions = models.IntegerField()

    class Meta:
        indexes = [
            models.Index(fields=["split", "days", "day", "owner", "group", "cluster", "pool", *AMOUNTS], name="tallies")
        ]

    def __str__(self) -> str:
        return f"tally {self.pk}"


class Sheet:
    """Tallies in the making."""

    def __init__(self) -> None:
        self.amounts: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0] * len(AMOUNTS))

    def add(self, key: tuple[Any, ...], amounts: Iterable[int]) -> None:
        self.amounts[key] = list(map(operator.add, self.amounts[key], amounts))

    def enter(self, start: Any, sign: int = 1) -> None:
        """`start` has the fields in SOURCES."""
        place, person = (start.cluster_id, start.pool), (start.owner_id, start.group_id)
        splits = {
            Tally.Split.PLACE.value: (*place, None, None),
            Tally.Split.PERSON.value: (None, "", *person),
            Tally.Split.BOTH.value: (*place, *person),
        }
        for day, amounts in _by_day(start):
            signed = [sign * amount for amount in amounts]
            for split, names in splits.items():
                self.add((split, 1, day, *names), signed)
                self.add((split, 7, day - day % 7, *names), signed)

    def write(self) -> None:
        """Not by `bulk_create`, which would take minutes over a year's rows."""
        columns = [*map(connection.ops.quote_name, (*KEY, *AMOUNTS))]
        places = ", ".join("%s" for _ in columns)
        insert = f"INSERT INTO {Tally._meta.db_table} ({', '.join(columns)}) VALUES ({places})"
        with connection.cursor() as cursor:
            cursor.executemany(insert, [(*key, *amounts) for key, amounts in self.amounts.items() if any(amounts)])


def _by_day(start: Any) -> Iterator[tuple[int, list[int]]]:
    """The AMOUNTS of each day that it touches, by the rules of `hours.sums`."""
    began, ended, gpus = start.began, start.ended, start.gpus
    if not gpus or ended < began:
        return
    kept, measured, idle = ended, start.measured, start.idle
    if start.evicted:
        kept = max(began, min(start.last_save or began, ended))
        measured, idle = start.measured_at_save, start.idle_at_save
    spread = max((kept - began).total_seconds(), measured / gpus, 0.001)
    first = (began - MONDAY) // DAY
    last = max(first, (ended - timedelta.resolution - MONDAY) // DAY)
    for day in range(first, last + 1):
        head, tail = max(began, MONDAY + day * DAY), min(ended, MONDAY + (day + 1) * DAY)
        whole, held = (tail - head).total_seconds(), max(0, (min(kept, tail) - head).total_seconds())
        seconds = (gpus * whole, gpus * (whole - held), gpus * held * start.evicted)
        amounts = [round(each * PER_SECOND) for each in (*seconds, measured * held / spread, idle * held / spread)]
        yield day, [*amounts, int(day == first), int(start.evicted and day == last)]
