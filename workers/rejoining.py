"""After a restore, the clusters may hold what the portal sent later than its backup. None of it is run twice."""

import re
from collections.abc import Callable

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.values import Handle, Phase, Request
from jobs import submissions
from jobs.models import Event, Job, Submission
from jobs.states import State
from jobs.transitions import move, record
from workers import submitting
from workers.link import Link

MOST_STRANGERS = 20
_RECEIPT = re.compile(r"submits/([0-9a-f]{32})/receipt")
_LEAVING = "A run that began after the portal's backup is still on the cluster. It saves and leaves first."


def doubted(link: Link) -> QuerySet[Submission]:
    """Only a restore marks one as attempted before it is delivered. It may wait on a limit here, and run there."""
    unsent = Submission.objects.filter(account=link.lease.account_id, closed=False, scheduler_id="")
    return unsent.filter(attempted=True, delivered=False)


def look_for(link: Link, submission: Submission, follow_on: Callable[[Job, Submission], None]) -> None:
    """Follow it if its scheduler has had it. Otherwise it is a new one again."""
    try:
        found = link.scheduler.find(submission.request)
    except Refused as error:  # no reason to fail a job that may be running
        raise Unreachable(str(error)) from None
    if not isinstance(found, Handle) and found.may_yet_arrive(settings.SUBMIT_SETTLE_SECONDS):
        return
    with link.changing(submission) as job:
        submission.due = timezone.now()
        if isinstance(found, Handle):
            follow_on(job, submission)
            submission.scheduler_id, submission.admitted = found.id, True
            if not submission.settled:
                if job.state == State.WAITING:
                    move(job, State.SUBMITTING, "Its turn had come after the backup.")
                move(job, State.QUEUED, f"Found as {job.cluster.get_scheduler_display()} job {found.id}.")
            return
        if not (is_called_off := submission.unwanted or submission.leaving):
            submission.attempted = False
            submission.admitted |= job.state == State.SUBMITTING  # admission passes over an attempted one
    if is_called_off:
        submitting.give_up(link, submission, "")


def clear_folder(link: Link, submission: Submission) -> bool:
    """Whether no submission that the database has forgotten runs in the job folder. One that does is withdrawn."""
    if submissions.sharing(submission).count() < 2 or not (strangers := _strangers(link, submission)):
        return True
    known = link.scheduler.query(strangers)
    if alive := [each for each in strangers if known[each.token].phase not in (Phase.ENDED, Phase.MISSING)]:
        link.scheduler.withdraw(alive)
        with link.changing(submission) as job:
            if not submission.closed and job.reason != _LEAVING:
                job.reason = _LEAVING
                record(job, Event.Kind.NOTICE, _LEAVING)
        return False
    survey = link.folders.survey(submission.folder, "starts", depth=2)
    numbers = [re.match(r"starts/([0-9]{1,9})/", entry.path) for entry in (survey.entries if survey else ())]
    with link.changing(submission):
        # Their results must not be taken for this submission's.
        submission.first_start = max((int(number[1]) for number in numbers if number), default=0) + 1
    return True


def _strangers(link: Link, submission: Submission) -> list[Handle]:
    """A script can write in its folder, so the token of any job that the portal knows is passed over."""
    survey = link.folders.survey(submission.folder, "submits", depth=2)
    newest_first = sorted(survey.entries if survey else (), key=lambda entry: -entry.mtime)
    tokens = [found[1] for entry in newest_first if (found := _RECEIPT.fullmatch(entry.path))][:MOST_STRANGERS]
    known = set(Submission.objects.filter(token__in=tokens).values_list("token", flat=True))
    requests = [Request(token, submission.folder, 0, 1, 1, 0, None) for token in tokens if token not in known]
    return [found for found in map(link.scheduler.find, requests) if isinstance(found, Handle)]
