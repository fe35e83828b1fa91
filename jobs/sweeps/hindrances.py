"""What keeps a sweep from going on, other than its own cap: a limit, or staff."""

from dataclasses import dataclass

from django.db.models import Count, Min, QuerySet

from jobs.groups.privacy import Veil
from jobs.models import Job, Sweep
from jobs.queries import Viewer
from jobs.quotas.ledger import BEHIND_IN_SWEEP
from jobs.states import State
from jobs.sweeps import finding

MOST_OF_A_KIND = 3
LIMIT, STAFF = "limit", "staff"


@dataclass(frozen=True)
class Hindrance:
    """`text` is what each of those `jobs` says on its own page."""

    kind: str
    jobs: int
    text: str


def of(user: Viewer, sweep: Sweep) -> list[Hindrance]:
    jobs = finding.counted(user, [sweep])
    limited = jobs.filter(state=State.WAITING).exclude(reason=BEHIND_IN_SWEEP)
    stopped = jobs.filter(intervention__has_key="action")
    return [
        *(Hindrance(STAFF, count, job.staff_note) for job, count in _alike(user, stopped, "intervention")),
        *(Hindrance(LIMIT, count, job.reason) for job, count in _alike(user, limited, "reason")),
    ]


def _alike(user: Viewer, jobs: QuerySet[Job], field: str) -> list[tuple[Job, int]]:
    """For the commonest values of the field: one job that has it, as the user may see that job, and how many do."""
    rows = jobs.values(field).annotate(first=Min("pk"), count=Count("pk")).order_by("-count", "first")
    counts = {row["first"]: row["count"] for row in rows[:MOST_OF_A_KIND]}
    found = list(Job.objects.filter(pk__in=counts).select_related("account__cluster").order_by("pk"))
    for job in found:
        job.is_foreign = job.owner_id != user.pk
    return [(Veil(job).job(), counts[job.pk]) for job in found]
