"""Let jobs through to their schedulers as their limits allow."""

from collections.abc import Sequence

from django.db import transaction

from jobs import hints
from jobs.models import Job, Sweep
from jobs.states import ON_CLUSTER, State
from jobs.transitions import locked, move

BEHIND_IN_SWEEP = "It waits for its turn in the sweep."


def hold_back(jobs: Sequence[Job]) -> None:
    """For jobs that were made or resumed in the present transaction, and are submitting. `admit_due` goes on."""
    for job in jobs:
        job.submissions.filter(closed=False, attempted=False).update(admitted=False)
        move(job, State.WAITING, BEHIND_IN_SWEEP, BEHIND_IN_SWEEP)
        job.save()


def admit_due() -> None:
    """A worker calls this every scan."""
    for sweep_id in set(Job.objects.filter(state=State.WAITING).values_list("sweep", flat=True)):
        with transaction.atomic():
            sweep = Sweep.objects.select_for_update().get(pk=sweep_id)
            room = sweep.at_once - sweep.jobs.filter(state__in=[State.SUBMITTING, *ON_CLUSTER]).count()
            for job_id in sweep.jobs.filter(state=State.WAITING).order_by("id").values_list("pk")[: max(0, room)]:
                with locked(*job_id) as job:
                    job.submissions.update(admitted=True)
                    move(job, State.SUBMITTING, "Its turn has come.")
                    hints.wake(job.account_id)
