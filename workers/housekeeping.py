"""The work on job folders that can wait: markers, and folders that may go or are to go."""

import contextlib
import logging
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import NoRoom, Refused
from gpuportal.schedulers.values import Handle
from jobs.models import FolderRemoval
from workers import markers, tidying
from workers.link import Link

logger = logging.getLogger(__name__)
BATCH = 20


def anything_due(link: Link) -> bool:
    return markers.outdated(link).exists() or tidying.due(link).exists() or _removals(link).exists()


def do_due(link: Link) -> None:
    for submission in tidying.due(link)[:BATCH]:
        tidying.tidy(link, submission)
    for removal in _removals(link)[:BATCH]:
        _remove(link, removal)
    for artifact in markers.outdated(link).select_related("submission")[:BATCH]:
        with contextlib.suppress(NoRoom, Refused):
            markers.update(link, artifact)


def _removals(link: Link) -> QuerySet[FolderRemoval]:
    return FolderRemoval.objects.filter(account=link.lease.account_id, due__lte=timezone.now())


def _remove(link: Link, removal: FolderRemoval) -> None:
    try:
        if removal.scheduler_id:
            link.scheduler.cancel([Handle(removal.token, removal.folder, removal.scheduler_id)])
        link.folders.remove(removal.folder)
    except Refused as error:
        logger.warning("The removal of %s will be tried again: %s", removal.folder, error)
        removal.due = timezone.now() + timedelta(seconds=settings.SWEEP_SECONDS)
        with link.lease.held():
            removal.save()
    else:
        with link.lease.held():
            removal.delete()
