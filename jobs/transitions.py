"""The only way in which a job changes."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from jobs import findings, prepared
from jobs.models import Event, Job
from jobs.notifications import news
from jobs.states import FINISHED, MOVES, PAUSE, IllegalMove, State

_LOCKED = prepared.Query(lambda pk: Job.objects.select_for_update(no_key=True).filter(pk=pk))


@contextlib.contextmanager
def locked(job_id: int) -> Iterator[Job]:
    """The job as it is now, saved at the end. The lock also covers the rows and files that belong to it."""
    with transaction.atomic():
        job = _LOCKED.get(job_id)
        before = news.Before.of(job)
        yield job
        if job.pk is not None:
            job.revision += 1
            prepared.save(job)
            news.tell_changes(job, before)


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
    if state == State.SUBMITTING or (state in FINISHED and job.intervention.get("action") == PAUSE):
        job.intervention = {}
    if at_rest:
        job.pause_requested = False


def move_all(jobs: QuerySet[Job], path: Sequence[State], text: str, reason: str = "", **fields: object) -> list[int]:
    """Take those in the path's first state to its last, by `change_all`. Only for jobs that were never sent."""
    if any(after not in MOVES[before] for before, after in itertools.pairwise(path)):
        raise IllegalMove(f"A job that is {path[0]} cannot become {path[-1]}.")
    if State.SUBMITTING in path[1:]:
        fields |= {"intervention": {}, "findings": []}
    elif path[-1] in FINISHED:
        fields.setdefault("intervention", {})  # that of an earlier pause
    ids = change_all(jobs.filter(state=path[0]), text, state=path[-1], reason=reason, **fields)
    if path[-1] in FINISHED:
        swept = Job.objects.filter(pk__in=ids, sweep__isnull=False)
        for sweep_id in swept.order_by().values_list("sweep", flat=True).distinct():
            news.note_ending(sweep_id)
    return ids


def change_all(jobs: QuerySet[Job], text: str, **fields: object) -> list[int]:
    """Call in a transaction. It waits for no lock, so it cannot deadlock: take the jobs that it left one by one."""
    free = jobs.select_for_update(no_key=True, skip_locked=True)
    ids = list(free.order_by("pk").values_list("pk", flat=True))
    Job.objects.filter(pk__in=ids).update(revision=F("revision") + 1, **fields)
    state = str(fields.get("state", ""))
    kind = Event.Kind.STATE if state else Event.Kind.REQUEST
    Event.objects.bulk_create(Event(job_id=pk, kind=kind, state=state, text=text) for pk in ids)
    return ids


def record(job: Job, kind: Event.Kind, text: str, time: datetime | None = None) -> None:
    Event.objects.create(job=job, kind=kind, text=text, time=time or timezone.now())
