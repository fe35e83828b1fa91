"""Decide what is news, and to whom. Call each of these in the transaction of the event."""

import hashlib
import logging
import uuid
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user_model
from django.db import Error, transaction
from django.db.models import Count, Max

from clusters.models import Account
from jobs.models import Job, Sweep
from jobs.models.notifications import Destination, SweepEnding, Topic
from jobs.notifications import outbox, wording
from jobs.notifications.message import Message
from jobs.states import FINISHED, State

logger = logging.getLogger(__name__)
_TOLD_STATES = FINISHED | {State.HELD}
_MERELY_QUEUED = "queue-wait"  # on a busy cluster every job gets this one


@dataclass(frozen=True)
class Before:
    """What was known of a job when it was locked."""

    state: str
    causes: frozenset[str]

    @classmethod
    def of(cls, job: Job) -> "Before":
        return cls(job.state, frozenset(finding["cause"] for finding in job.findings))


def tell_changes(job: Job, before: Before) -> None:
    """Looks at the whole change at once, so that an ending and the findings that explain it are one message."""
    new = [finding for finding in job.findings if finding["cause"] not in before.causes]
    try:
        if job.state != before.state and job.state in _TOLD_STATES:
            _tell_state(job)
        elif job.state in (State.QUEUED, State.RUNNING) and new:
            _tell_findings(job, new, outbox.destinations(job.owner_id))
    except Error:
        raise  # the change is tried again, and its news with it
    except Exception:
        logger.exception("The news of %s could not be worded.", job)


def tell_owner(job: Job, text: str) -> None:
    """For what staff did to a job, and why. The same text for several jobs of a sweep is told once."""
    job = Job.objects.get(pk=job.pk)  # the caller's is often from before its own action
    occasion = _digest(text) if job.sweep_id else uuid.uuid4().hex
    listening = _listening(outbox.destinations(job.owner_id), [Topic.STAFF])
    _post(job, listening, f"staff:{occasion}", wording.of_staff(job, text))


def tell_sign_ins() -> None:
    """A worker calls this, since a job can come to an account long after its login has dropped."""
    for account in Account.objects.filter(state=Account.State.DROPPED).select_related("cluster"):
        tell_sign_in(account)


def tell_sign_in(account: Account) -> None:
    """Once for each drop of its login. Only staff can sign a shared account in, so they hear of that too."""
    waiting = account.jobs.exclude(state__in=[*FINISHED, State.PAUSED])
    counts = Counter(dict(waiting.order_by().values_list("owner").annotate(Count("id"))))
    if not counts:
        return
    staff = get_user_model().objects.filter(is_staff=True).values_list("pk", flat=True)
    menders = {account.owner_id} if account.owner_id else set(staff)
    key = f"account:{account.pk}:{account.last_contact and account.last_contact.timestamp()}"
    for user_id in sorted({*counts, *menders}):
        is_mender = user_id in menders
        message = wording.of_sign_in(account, counts.total() if is_mender else counts[user_id], is_mender)
        outbox.post(_listening(outbox.destinations(user_id), [Topic.SIGN_IN]), key, message)


def note_ending(sweep_id: int) -> None:
    """Some of the sweep's jobs have ended."""
    SweepEnding.objects.create(sweep_id=sweep_id)


def conclude_sweeps() -> None:
    """Tell of each sweep whose last job has ended. A worker calls this, and several may at once."""
    endings = list(SweepEnding.objects.values_list("pk", "sweep")[:900])
    for sweep in Sweep.objects.filter(pk__in={sweep_id for _, sweep_id in endings}):
        with transaction.atomic():
            # Only those read before the jobs are: a later one may be of a job that is about to be seen running.
            SweepEnding.objects.filter(pk__in=[pk for pk, sweep_id in endings if sweep_id == sweep.pk]).delete()
            rows = list(sweep.jobs.order_by().values_list("state").annotate(Count("id"), Max("finished")))
            states = {state: count for state, count, _ in rows}
            if states and states.keys() <= FINISHED:
                last = max((finished for *_, finished in rows if finished), default=sweep.created)
                listening = _listening(outbox.destinations(sweep.owner_id), states)
                key = f"sweep:{sweep.pk}:finished:{last.isoformat()}"
                outbox.post(listening, key, wording.of_sweep(sweep, states), sweep_id=sweep.pk)


def _tell_state(job: Job) -> None:
    if not (destinations := outbox.destinations(job.owner_id)):
        return
    is_cancelled = job.state == State.CANCELLED
    is_trouble = job.state in (State.FAILED, State.HELD) or (is_cancelled and not job.cancel_requested)
    topics = {job.state, Topic.FAILED} if is_cancelled and is_trouble else {job.state}
    listening = _listening(destinations, topics) if is_trouble or not job.sweep_id else []
    if job.sweep_id and job.is_finished:
        note_ending(job.sweep_id)
    if listening:
        cause = next((finding["cause"] for finding in job.findings if finding["fatal"]), "")
        # A job that was released on the cluster, ran, and is held again is stuck anew.
        occasion = "" if job.sweep_id else f":{job.start_count}"
        _post(job, listening, f"{job.state}:{cause}{occasion}", wording.of_state(job))
    if not is_cancelled:
        _tell_findings(job, job.findings, [each for each in destinations if each not in listening])


def _tell_findings(job: Job, found: Collection[Mapping[str, Any]], destinations: list[Destination]) -> None:
    for finding in sorted(found, key=lambda finding: str(finding["cause"])):
        topic = Topic.QUEUED if finding["cause"] == _MERELY_QUEUED else Topic.FINDING
        if listening := _listening(destinations, [topic]):
            _post(job, listening, f"finding:{finding['cause']}", wording.of_finding(job, finding))


def _post(job: Job, listening: list[Destination], what: str, message: Message) -> None:
    """A sweep's jobs share their keys. After its owner has resumed a job, the same trouble is news again."""
    if listening:
        whose = f"sweep:{job.sweep_id}" if job.sweep_id else f"job:{job.pk}"
        key = f"{whose}:{job.submissions.filter(automatic=False).count()}:{what}"
        message = wording.within_sweep(message, job) if job.sweep_id else message
        outbox.post(listening, key, message, job.pk, job.sweep_id)


def _listening(destinations: list[Destination], topics: Collection[str]) -> list[Destination]:
    return [destination for destination in destinations if {*topics} & {*destination.topics}]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
