"""Hand new jobs to the scheduler, each at most once."""

from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from gpuportal.runner import bundle
from gpuportal.schedulers.errors import ClusterError, Refused
from gpuportal.schedulers.values import Handle
from jobs import endings, submissions
from jobs.models import Submission
from jobs.states import State
from jobs.transitions import move
from workers import outcomes, records, secrets, spec
from workers.link import Link
from workers.pacing import retry_time

BATCH = 20


def waiting(link: Link) -> QuerySet[Submission]:
    return Submission.objects.filter(account=link.lease.account_id, closed=False, scheduler_id="", admitted=True)


def due(link: Link) -> QuerySet[Submission]:
    return waiting(link).filter(delivered=True, due__lte=timezone.now())


def submit_due(link: Link) -> bool:
    batch = list(due(link).select_related("job").order_by("due", "id")[:BATCH])
    # Whatever goes wrong below, these are not tried again at once.
    with link.lease.held():
        Submission.objects.filter(pk__in=[submission.pk for submission in batch]).update(due=retry_time())
    ready: list[Submission] = []
    doubt: Exception | None = None
    for submission in batch:
        try:
            if _prepare(link, submission):
                ready.append(submission)
        except (ClusterError, OSError) as error:
            # The fault may be the cluster's, so stop here. It may be this job's, so the others go first next time.
            with link.changing(submission):
                submission.due = retry_time(1)
            doubt = error
            break
    answers = link.scheduler.submit([submission.request for submission in ready])
    for submission, answer in zip(ready, answers, strict=True):
        if isinstance(answer, Handle):
            _accept(link, submission, answer)
        elif isinstance(answer, Refused):
            give_up(link, submission, str(answer))
        else:
            doubt = answer
    if doubt:
        raise doubt
    return True


@sensitive_variables()
def _prepare(link: Link, submission: Submission) -> bool:
    """Whether the submission is now staged, marked and still wanted."""
    if submission.attempted:
        return _settle_doubt(link, submission)
    try:
        with secrets.staging(link, submission) as private:
            link.scheduler.stage(submission.request, {**_files(link, submission), **private}, list(private))
    except (Refused, ValueError, FileNotFoundError) as error:
        give_up(link, submission, str(error))
        return False
    with link.changing(submission):
        # A cancellation takes the same lock: it comes before this mark and ends the job, or after it and waits.
        submission.attempted = not submission.closed
    return submission.attempted


def _settle_doubt(link: Link, submission: Submission) -> bool:
    found = link.scheduler.find(submission.request)
    if isinstance(found, Handle):
        _accept(link, submission, found)
        return False
    if found.may_yet_arrive(settings.SUBMIT_SETTLE_SECONDS):
        return False
    if submission.unwanted or submission.leaving:
        give_up(link, submission, "")
    return not submission.closed


def _files(link: Link, submission: Submission) -> dict[str, bytes | Path]:
    small = submission.job.inputs.filter(blob__size__lte=submissions.LARGE_INPUT_BYTES).select_related("blob")
    return {
        "spec.json": spec.render(submission, link.scheduler.access),
        "gpuportal-runner.pyz": bundle.build(),
        **{f"inputs/{file.name}": file.blob.path for file in small},
    }


def _accept(link: Link, submission: Submission, handle: Handle) -> None:
    with link.changing(submission) as job:
        submission.scheduler_id, submission.due = handle.id, timezone.now()
        if not submission.settled:
            move(job, State.QUEUED, f"Submitted as {job.cluster.get_scheduler_display()} job {handle.id}.")


def give_up(link: Link, submission: Submission, reason: str) -> None:
    """For one that no scheduler has, or ever will."""
    with link.changing(submission) as job:
        submission.closed = True
        if not outcomes.settle(submission):
            return
        if job.pause_requested:
            endings.end_if_left(job)
        else:
            endings.end(job, State.FAILED, records.text(reason, 2000))
