"""Give starts the scheduler's own times, and enter those of which only the scheduler knows."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import ClusterError
from gpuportal.schedulers.values import Allocation
from jobs.models import Job, Start, Submission
from workers import records
from workers.link import Link
from workers.starts import only_pool

logger = logging.getLogger(__name__)
BATCH = 100
CLOCKS_APART_SECONDS = 600
TICKS_TO_LOOK_AGAIN = 10


def due(link: Link) -> QuerySet[Submission]:
    return Submission.objects.filter(account=link.lease.account_id, times_due__lte=timezone.now()).order_by("times_due")


def read_due(link: Link) -> None:
    """Jobs run without these times, so a failure is no problem of the account's."""
    chosen = list(due(link).select_related("account__cluster")[:BATCH])
    if not chosen:
        return
    later = timezone.now() + timedelta(seconds=TICKS_TO_LOOK_AGAIN * chosen[0].account.cluster.tick_seconds)
    try:
        found = link.scheduler.allocations([row.handle for row in chosen if row.scheduler_id])
    except ClusterError as error:
        logger.info("The times of starts will be asked for again: %s", error)
        with link.lease.held():
            Submission.objects.filter(pk__in=[row.pk for row in chosen]).update(times_due=later)
        return
    for submission in chosen:
        asked = submission.times_due
        try:
            with link.changing(submission):
                if submission.times_due == asked:  # or a start has begun or ended since, and the answer is stale
                    is_failing = _apply(submission, found.get(submission.token, []))
                    submission.times_due = later if is_failing and not submission.ended else None
        except (Job.DoesNotExist, Submission.DoesNotExist):
            continue


def _apply(submission: Submission, allocations: Sequence[Allocation]) -> bool:
    """Returns whether its last start died unheard. More may then do so, with no change in the queue to show it."""
    earliest, latest = submission.created.timestamp() - CLOCKS_APART_SECONDS, time.time() + CLOCKS_APART_SECONDS
    allocations = [each for each in allocations if earliest <= each.began <= (each.ended or each.began) <= latest]
    starts = list(submission.starts.defer("packages"))
    pairs = _pair(starts, allocations)
    for position, start in pairs.items():
        allocation = allocations[position]
        began = _moment(allocation.began)
        # A start stays open until its journal or the queue has said how it ended.
        ended = start.ended and (max(began, start.ended) if allocation.ended is None else _moment(allocation.ended))
        if (began, ended) != (start.began, start.ended):
            start.first_seen, start.began, start.ended = start.first_seen or start.began, began, ended
            start.save(update_fields=["first_seen", "began", "ended"])
    if len(pairs) < len(starts) or not allocations:  # part of the record is gone, so what is entered stays
        return False
    last = len(allocations) - 1
    may_run = not (submission.ended or submission.settled) and all(start.ended for start in starts)
    unheard = [
        allocation
        for position, allocation in enumerate(allocations)
        if position not in pairs and (allocation.ended is not None or (position == last and may_run))
    ]
    _enter(submission, unheard)
    return last not in pairs and allocations[last].ended is not None


def _pair(starts: Sequence[Start], allocations: Sequence[Allocation]) -> dict[int, Start]:
    """Each start by its allocation's position. Their order counts before their times, which are of two clocks."""
    pairs: dict[int, Start] = {}
    is_whole, first = len(allocations) >= len(starts), 0
    for index, start in enumerate(starts):
        positions = range(first, len(allocations) - (len(starts) - index - 1 if is_whole else 0))
        overlaps = {position: _overlap(start, allocations, position) for position in positions}
        best = max(overlaps, key=lambda position: (overlaps[position], position), default=None)
        if best is not None and (is_whole or overlaps[best] >= 0):
            pairs[best], first = start, best + 1
    return pairs


def _overlap(start: Start, allocations: Sequence[Allocation], position: int) -> float:
    """In seconds, and negative for a gap. A scheduler rounds its times down."""
    allocation, following = allocations[position], allocations[position + 1 : position + 2]
    ended = allocation.ended or (following[0].began if following else float("inf"))
    began = (start.first_seen or start.began).timestamp()
    return min(start.last_seen.timestamp(), ended + 1) - max(began, allocation.began)


def _enter(submission: Submission, unheard: Sequence[Allocation]) -> None:
    """Nothing that such a start did is kept, so once it has ended it counts as evicted."""
    job, request = submission.job, submission.request
    wanted = {(_moment(each.began), None if each.ended is None else _moment(each.ended)): each for each in unheard}
    known = {(began, ended): pk for pk, began, ended in submission.unheard_starts.values_list("pk", "began", "ended")}
    for times in known.keys() - wanted.keys():
        Start.objects.filter(pk=known[times]).delete()
    pools = dict(submission.account.cluster.pools.exclude(partition="").values_list("partition", "name"))
    Start.objects.bulk_create(
        Start(
            unheard_in=submission,
            owner_id=job.owner_id,
            group_id=job.group_id,
            cluster_id=submission.account.cluster_id,
            number=0,
            node=records.text(allocation.node, 255),
            pool=pools.get(allocation.partition, only_pool(submission)),
            gpus=request.gpus * request.nodes,
            began=began,
            last_seen=ended or began,
            ended=ended,
            evicted=ended is not None,
        )
        for (began, ended), allocation in wanted.items()
        if (began, ended) not in known
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
