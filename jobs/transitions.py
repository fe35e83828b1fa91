"""The only way in which a job changes."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from jobs import findings
from jobs.models import Event, Job
from jobs.states import FINISHED, MOVES, IllegalMove, State


@contextlib.contextmanager
def locked(job_id: int) -> Iterator[Job]:
    """The job as it is now, saved at the end. The lock also covers the rows and files that belong to it."""
    with transaction.atomic():
        job = Job.objects.select_for_update(no_key=True).get(pk=job_id)
        yield job
        if job.pk is not None:
            job.revision += 1
            job.save()


def move(job: Job, state: State, text: str, reason: str = "") -> None:
    """`text` goes into the timeline. `reason` stands beside the state until the next move."""
    at_rest = job.state == State.SYNCING
    with transaction.atomic():
        if state not in MOVES[job.state] or not Job.objects.filter(pk=job.pk, state=job.state).update(state=state):
            raise IllegalMove(f"A job that is {job.state} cannot become {state}.")
        Event.objects.create(job=job, kind=Event.Kind.STATE, state=state, text=text)
    job.state, job.reason = state, reason
    findings.outdate(job, state)
    if state == State.RUNNING:
        job.silent_since = timezone.now()
    else:
        job.seconds_left = None
    if state in FINISHED:
        job.outcome, job.finished = state, timezone.now()
    elif state != State.SYNCING:
        job.outcome, job.finished, job.exit_code = "", None, None
    if state == State.SUBMITTING:
        job.intervention = {}
    if at_rest:
        job.pause_requested = False


def record(job: Job, kind: Event.Kind, text: str, time: datetime | None = None) -> None:
    Event.objects.create(job=job, kind=kind, text=text, time=time or timezone.now())
