"""The work on job folders that can wait: markers, and folders and copies of datasets that may go or are to go."""

import contextlib
import logging
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import NoRoom, Refused
from gpuportal.schedulers.values import Handle, Request
from jobs.models import FolderRemoval
from workers import datasets, markers, secrets, tidying
from workers.link import Link

logger = logging.getLogger(__name__)
BATCH = 20


def anything_due(link: Link) -> bool:
    return any(
        due(link).exists() for due in (secrets.spent, markers.outdated, tidying.due, _removals, datasets.removals)
    )


def do_due(link: Link) -> None:
    secrets.remove_spent(link)
    for artifact in markers.outdated(link).select_related("submission")[:BATCH]:
        with contextlib.suppress(NoRoom, Refused):
            markers.update(link, artifact)
    for submission in tidying.due(link)[:BATCH]:
        tidying.tidy(link, submission)
    for removal in _removals(link)[:BATCH]:
        _remove(link, removal)
    for copy in datasets.removals(link)[:BATCH]:
        datasets.remove(link, copy)


def _removals(link: Link) -> QuerySet[FolderRemoval]:
    return FolderRemoval.objects.filter(account=link.lease.account_id, due__lte=timezone.now())


def _remove(link: Link, removal: FolderRemoval) -> None:
    try:
        if removal.doubtful:
            found = link.scheduler.find(Request(removal.token, removal.folder, 0, 1, 1, 0, None))
            if isinstance(found, Handle):
                removal.scheduler_id = found.id
            elif found.may_yet_arrive(settings.SUBMIT_SETTLE_SECONDS):
                _put_off(link, removal, settings.SUBMIT_SETTLE_SECONDS)
                return
        if removal.scheduler_id:
            link.scheduler.cancel([Handle(removal.token, removal.folder, removal.scheduler_id)])
        link.folders.remove(removal.folder)
    except Refused as error:
        logger.warning("The removal of %s will be tried again: %s", removal.folder, error)
        _put_off(link, removal, settings.SWEEP_SECONDS)
    else:
        with link.lease.held():
            removal.delete()


def _put_off(link: Link, removal: FolderRemoval, seconds: float) -> None:
    removal.due = timezone.now() + timedelta(seconds=seconds)
    with link.lease.held():
        removal.save()
