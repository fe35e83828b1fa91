"""Which jobs a request compares, and by what. The pages and the API share the parameters."""

import re
from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404, QueryDict

from jobs import hints, queries
from jobs.comparing import guessing
from jobs.models import Job, Sweep
from jobs.queries import Viewer
from jobs.states import FINISHED
from jobs.sweeps import finding
from jobs.sweeps.spelling import MOST_JOBS, brief


@dataclass(frozen=True)
class Criteria:
    """`metric` ranks the jobs, and is guessed if empty. With `last`, a metric's last value stands for its best."""

    metric: str = ""
    sort: str = ""
    lowest: frozenset[str] = frozenset()
    highest: frozenset[str] = frozenset()
    last: bool = False

    @classmethod
    def of(cls, query: QueryDict) -> "Criteria":
        lowest, highest = frozenset(query.getlist("lowest")), frozenset(query.getlist("highest"))
        return cls(query.get("metric", ""), query.get("sort", ""), lowest, highest, query.get("value") == "last")

    def higher_is_better(self, name: str) -> bool:
        return name in self.highest or (name not in self.lowest and guessing.higher_is_better(name))


def of_sweep(user: Viewer, sweep: Sweep) -> QuerySet[Job]:
    return queries.visible_to(user).filter(sweep=sweep)


def jobs(user: Viewer, query: QueryDict) -> QuerySet[Job]:
    """Those that `jobs` names, or else those of `sweep`."""
    if not (ids := numbers(query)):
        if sweep := finding.asked_for(user, query.get("sweep", "")):
            return of_sweep(user, sweep)
        raise ValidationError({"jobs": "Name the jobs to compare, as in jobs=3,4,7, or a sweep, as in sweep=2."})
    found = queries.visible_to(user).filter(pk__in=ids)
    if lacking := set(ids) - set(found.values_list("pk", flat=True)):
        raise Http404(f"You have no job {min(lacking)}.")
    return found


def numbers(query: QueryDict) -> list[int]:
    words = re.findall(r"[^\s,;#]+", " ".join(query.getlist("jobs")))
    if odd := next((word for word in words if not re.fullmatch("[0-9]{1,18}", word)), None):
        raise ValidationError({"jobs": f"“{brief(odd)}” is not a job's number."})
    if len(ids := sorted(set(map(int, words)))) > MOST_JOBS:
        raise ValidationError({"jobs": f"At most {MOST_JOBS:,} jobs can be compared."})
    return ids


def watch(chosen: QuerySet[Job]) -> None:
    for account_id in chosen.exclude(state__in=FINISHED).order_by().values_list("account", flat=True).distinct():
        hints.watch_account(account_id)
