"""Send what owners have asked for. One thread sends it all, so no requeue can follow a cancellation and undo it."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import ClusterError
from gpuportal.schedulers.values import Handle
from jobs.models import Event, Submission
from jobs.transitions import record
from workers import records
from workers.link import Link
from workers.pacing import retry_time

logger = logging.getLogger(__name__)


def anything_due(link: Link) -> bool:
    return _departures(link).exists() or _interruptions(link).exists()


def send_due(link: Link) -> None:
    _send_off(link, unwanted=True, call=link.scheduler.cancel)
    _send_off(link, unwanted=False, call=link.scheduler.withdraw)
    for submission in _interruptions(link):
        if not link.refusal:  # it would use up its one try
            _interrupt(link, submission)


def _departures(link: Link) -> QuerySet[Submission]:
    return link.listed().filter(Q(unwanted=True) | Q(leaving=True), ended=None, due__lte=timezone.now())


def _interruptions(link: Link) -> QuerySet[Submission]:
    return link.listed().filter(ended=None, unwanted=False, leaving=False).exclude(interruption="")


def _send_off(link: Link, unwanted: bool, call: Callable[[Sequence[Handle]], None]) -> None:
    """Sent again and again, until a query finds the job gone. A withdrawal goes one step further each tick."""
    if not (chosen := list(_departures(link).filter(unwanted=unwanted)[:500])):
        return
    try:
        call([submission.handle for submission in chosen])
        tick = timedelta(seconds=chosen[0].account.cluster.tick_seconds)
        due = retry_time(3) if unwanted else timezone.now() + tick
    except ClusterError as error:
        logger.warning("A removal from the queue will be sent again: %s", error)
        due = retry_time()
    with link.lease.held():
        Submission.objects.filter(pk__in=[submission.pk for submission in chosen], unwanted=unwanted).update(due=due)


def _interrupt(link: Link, submission: Submission) -> None:
    """Sent at most once: a second eviction would be a surprise."""
    with link.changing(submission):
        kind, submission.interruption = submission.interruption, ""
    if not kind:
        return
    try:
        link.scheduler.interrupt(submission.handle, hard=kind == Submission.Interruption.HARD)
    except ClusterError as error:
        with link.changing(submission) as job:
            record(job, Event.Kind.NOTICE, f"The eviction was not confirmed. {records.text(str(error), 1000)}")
