"""Move the hours of ended starts into the tallies. That changes no sum, only what it costs."""

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from jobs.models import Start, tallies
from jobs.models.tallies import Tally

BATCH = 2000


def catch_up(start_model: type[Start] = Start, tally_model: type[Tally] = Tally) -> None:
    """A migration passes its own models. It waits for no lock: what another holds is left for the next time."""
    # `tallied=False` would become NOT, which SQLite does not look up in an index.
    ended = start_model.objects.filter(tallied__in=[False], ended__lte=timezone.now())
    due = ended.filter(ended__lt=F("began") + tallies.LONGEST)
    free = due.select_for_update(no_key=True, skip_locked=True).order_by("ended")
    while due.exists():
        with transaction.atomic():
            starts = list(free.values_list("id", *tallies.SOURCES, named=True)[:BATCH])
            if not starts:
                return
            sheet = tallies.Sheet()
            for start in starts:
                sheet.enter(start)
            _take_over(sheet, tally_model)
            sheet.write()
            start_model.objects.filter(pk__in=[start.id for start in starts]).update(tallied=True)


def _take_over(sheet: tallies.Sheet, model: type[Tally]) -> None:
    """The stored rows that have the sheet's keys go into it."""
    periods = Q(pk__in=[])
    for days in (1, 7):
        firsts = {key[2] for key in sheet.amounts if key[1] == days}
        periods |= Q(split__in=Tally.Split.values, days=days, day__in=firsts)
    stored = model.objects.filter(periods).select_for_update(skip_locked=True)
    taken = []
    for pk, *row in stored.values_list("pk", *tallies.KEY, *tallies.AMOUNTS):
        if (key := tuple(row[: len(tallies.KEY)])) in sheet.amounts:
            sheet.add(key, row[len(tallies.KEY) :])
            taken.append(pk)
    for first in range(0, len(taken), BATCH):
        model.objects.filter(pk__in=taken[first : first + BATCH]).delete()
