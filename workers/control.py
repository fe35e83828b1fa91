"""Send what owners have asked for. One thread sends it all, so no requeue can follow a cancellation and undo it."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import ClusterError, LoginRefused
from gpuportal.schedulers.values import Handle
from jobs.models import Event, FolderRemoval, Submission
from jobs.transitions import record
from workers import records
from workers.link import Link
from workers.pacing import retry_time

logger = logging.getLogger(__name__)


def anything_due(link: Link) -> bool:
    return _cancellations(link).exists() or _interruptions(link).exists() or _removals(link).exists()


def send_due(link: Link) -> None:
    _cancel(link)
    for submission in _interruptions(link):
        _interrupt(link, submission)
    for removal in _removals(link)[:20]:
        _remove(link, removal)


def _cancellations(link: Link) -> QuerySet[Submission]:
    return link.listed().filter(ended=None, unwanted=True, due__lte=timezone.now())


def _interruptions(link: Link) -> QuerySet[Submission]:
    return link.listed().filter(ended=None, unwanted=False).exclude(interruption="")


def _removals(link: Link) -> QuerySet[FolderRemoval]:
    return FolderRemoval.objects.filter(account=link.lease.account_id, due__lte=timezone.now())


def _cancel(link: Link) -> None:
    """Sent again and again, until a query finds the job gone."""
    if not (unwanted := list(_cancellations(link)[:500])):
        return
    try:
        link.scheduler.cancel([submission.handle for submission in unwanted])
        due = retry_time(3)
    except LoginRefused:
        raise
    except ClusterError as error:
        logger.warning("A cancellation will be sent again: %s", error)
        due = retry_time()
    with link.lease.held():
        Submission.objects.filter(pk__in=[submission.pk for submission in unwanted]).update(due=due)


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


def _remove(link: Link, removal: FolderRemoval) -> None:
    try:
        if removal.scheduler_id:
            link.scheduler.cancel([Handle(removal.token, removal.folder, removal.scheduler_id)])
        link.folders.remove(removal.folder)
    except LoginRefused:
        raise
    except ClusterError as error:
        logger.warning("The removal of %s will be tried again: %s", removal.folder, error)
        removal.due = timezone.now() + timedelta(seconds=settings.SWEEP_SECONDS)
        with link.lease.held():
            removal.save()
    else:
        with link.lease.held():
            removal.delete()
