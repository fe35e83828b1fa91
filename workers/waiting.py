"""Find out why an account's jobs are still queued, and store that as their findings."""

import dataclasses
import logging
import random
import time
from datetime import timedelta

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from gpuportal.doctor import waiting
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.waiting import Situation
from gpuportal.schedulers import avoiding
from gpuportal.schedulers.errors import ClusterError
from gpuportal.schedulers.prospects import Survey, Wait
from gpuportal.schedulers.site_options import SiteOptions
from jobs import findings
from jobs.models import Event, Submission
from jobs.states import State
from workers.alternatives import Alternatives
from workers.link import Link

logger = logging.getLogger(__name__)
TICKS = 6  # between two looks
EARLY_SHARE = 1 / 6  # of QUEUE_SECONDS, after which a job is told what no waiting would cure
MOST_KINDS = 50  # of request, in one look
SECONDS = 60  # after which a look takes up no further kind


def due(link: Link) -> QuerySet[Submission]:
    return _queued_for(link, settings.QUEUE_SECONDS * EARLY_SHARE)


def explain(link: Link) -> None:
    """Jobs run without this, so a failure is no problem of the account's."""
    kinds: dict[str, list[Submission]] = {}
    for submission in due(link).select_related("job", "account__cluster"):
        kinds.setdefault(_kind(submission), []).append(submission)
    # In a new order each time, so that the limits cannot starve the same jobs.
    groups = random.sample(list(kinds.values()), min(len(kinds), MOST_KINDS))
    if not groups:
        return
    overdue = set(_queued_for(link, settings.QUEUE_SECONDS).values_list("pk", flat=True))
    try:
        with link.scheduler.survey({each.handle: each.request for group in groups for each in group}) as survey:
            deadline = time.monotonic() + SECONDS
            for group in groups:
                if time.monotonic() < deadline:
                    _explain_alike(link, survey, group, overdue)
    except ClusterError as error:
        logger.info("Why jobs wait could not be read: %s", error)


def _queued_for(link: Link, seconds: float) -> QuerySet[Submission]:
    moves = Event.objects.filter(job=OuterRef("job"), kind=Event.Kind.STATE).order_by("-id")
    queued = link.listed().filter(job__state=State.QUEUED, ended=None, settled=None, unwanted=False, leaving=False)
    # A submission that the portal adds by itself may follow the last with no move in between.
    moment = timezone.now() - timedelta(seconds=seconds)
    return queued.alias(since=Subquery(moves.values("time")[:1])).filter(created__lte=moment).exclude(since__gt=moment)


def _kind(submission: Submission) -> str:
    job = submission.job
    fields = (job.pools, job.job_length, job.site_options, job.is_trial, job.nodes, job.minutes, job.disk_mb)
    return repr((submission.request.kind, fields, job.code_hash, job.start_from, job.datasets))


def _explain_alike(link: Link, survey: Survey, group: list[Submission], overdue: set[int]) -> None:
    waits = {submission: survey.waits[submission.token] for submission in group if submission.token in survey.waits}
    if not waits:
        return
    first = min(waits, key=lambda submission: waits[submission].setback is not None)
    alternatives = Alternatives(first, survey)
    shared = Situation(alternatives.asked) if waits[first].setback else _compare(first, alternatives, survey)
    for submission, wait in waits.items():
        if wait.setback:
            finding: Finding | None = _thrown_back(submission, wait, alternatives)
        else:
            own = dataclasses.replace(shared, reason=wait.reason, start=wait.start)
            own = dataclasses.replace(own, permitted=alternatives.permitted(wait))
            finding = waiting.diagnose(own, submission.pk in overdue)
        if finding and submission.job.is_trial:  # it cannot be resumed
            finding = dataclasses.replace(finding, remedies=())
        _store(link, submission, [finding] if finding else [])


def _compare(submission: Submission, alternatives: Alternatives, survey: Survey) -> Situation:
    try:
        counts = alternatives.counts()
        return Situation(
            asked=alternatives.asked,
            counts=counts,
            options=alternatives.options(),
            unmet=() if counts.matching else survey.unmet(submission.handle),
            unlisted=not survey.is_whole or alternatives.is_unlisted(),
        )
    except ClusterError as error:
        logger.info("The machines for %s could not be counted: %s", submission.job, error)
        return Situation(alternatives.asked)


def _thrown_back(submission: Submission, wait: Wait, alternatives: Alternatives) -> Finding:
    assert wait.setback
    nodes, site = wait.setback.nodes, SiteOptions(**submission.job.site_options)
    # A job that fails on many nodes would fail on the next too.
    changes = avoiding.avoid(submission.account.cluster.scheduler, site, nodes) if len(nodes) <= 2 else {}
    return waiting.thrown_back(wait.setback.reason, nodes, changes if alternatives.request(changes) else {})


def _store(link: Link, submission: Submission, found: list[Finding]) -> None:
    if findings.of(submission.job, findings.QUEUE) != found:
        with link.changing(submission) as job:
            if due(link).filter(pk=submission.pk).exists():
                findings.put(job, findings.QUEUE, found)
