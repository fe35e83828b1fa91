"""Ask the scheduler about all of an account's jobs at once, and act on what has changed."""

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from clusters.models import Cluster
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs.models import Job, Submission
from jobs.states import State
from jobs.transitions import move
from workers import causes, continuing, records, starts
from workers.link import Link
from workers.pacing import older_than

_STATES = {Phase.QUEUED: State.QUEUED, Phase.RUNNING: State.RUNNING, Phase.HELD: State.HELD}
_MISSING = "The scheduler does not list this job, and it has left no result. If that lasts, it is submitted again."


def query(link: Link, listed: QuerySet[Submission]) -> bool:
    """Returns whether a job has ended."""
    submissions = list(listed.filter(ended=None).select_related("job"))
    found = link.scheduler.query([submission.handle for submission in submissions])
    for submission in submissions:
        status = found[submission.token]
        if _is_news(submission, status):
            with link.changing(submission) as job:
                _apply(job, submission, status)
    return any(submission.ended for submission in submissions)


def _is_news(submission: Submission, status: Status) -> bool:
    job = submission.job
    if status.phase is Phase.ENDED:
        return True
    if status.phase is Phase.MISSING:
        return submission.missing_since is None or _is_gone(submission)
    if submission.missing_since:
        return True
    if status.phase is Phase.UNKNOWN:
        return False
    if submission.settled:
        return _lingers(submission, status) and not submission.unwanted
    if submission.leaving or submission.unwanted:
        return False
    if status.requeues not in (None, submission.requeues) or _is_passing_hold(status):
        return True
    return (job.state, job.reason) != (_STATES[status.phase], _reason(job, status))


def _is_passing_hold(status: Status) -> bool:
    return status.phase is Phase.HELD and status.cause in (Cause.TIME, Cause.FAULT)


def _lingers(submission: Submission, status: Status) -> bool:
    """Whether a job that has its result is staying on the cluster, rather than just leaving it."""
    if status.phase is Phase.RUNNING:
        return submission.settled is not None and older_than(submission.settled, settings.RESULT_SETTLE_SECONDS)
    return status.phase in (Phase.QUEUED, Phase.HELD)


def _is_gone(submission: Submission) -> bool:
    """A job that nobody has ended may only be out of the scheduler's sight for a while."""
    if submission.unwanted or submission.leaving or submission.settled:
        return True
    return submission.missing_since is not None and older_than(submission.missing_since, settings.MISSING_SECONDS)


def _apply(job: Job, submission: Submission, status: Status) -> None:
    if status.phase is Phase.ENDED:
        _end(submission, status)
    elif status.phase is Phase.MISSING and _is_gone(submission):
        _end(submission, Status(Phase.ENDED, Cause.FAULT, "It has no record of the job any more"))
    elif status.phase is Phase.MISSING:
        submission.missing_since, job.reason = timezone.now(), _MISSING
    else:
        submission.missing_since = None
        submission.requeues = submission.requeues if status.requeues is None else status.requeues
        if submission.settled:
            submission.unwanted |= _lingers(submission, status)
        elif submission.leaving or submission.unwanted:  # its holds are the portal's own doing
            return
        elif _is_passing_hold(status):
            continuing.go_on(submission, status.cause or Cause.FAULT, records.text(status.reason, 2000))
        elif job.is_trial and status.phase is Phase.HELD:  # it cannot be resumed, so it would wait for ever
            said = records.text(status.reason, 2000)
            continuing.give_up(submission, status.cause or Cause.OTHER, said, _reason(job, status))
        elif status.phase in _STATES:
            _mirror(job, submission, status)


def _end(submission: Submission, status: Status) -> None:
    submission.ended, submission.exit_code = timezone.now(), status.exit_code
    submission.end_cause, submission.end_reason = (status.cause or Cause.OTHER).value, records.text(status.reason, 2000)
    submission.closed = submission.settled is not None
    submission.times_due = submission.ended


def _mirror(job: Job, submission: Submission, status: Status) -> None:
    state, reason = _STATES[status.phase], _reason(job, status)
    if state == job.state:
        job.reason = reason
        if reason and job.cluster.scheduler == Cluster.Scheduler.HTCONDOR:  # it gives one for starts that fail
            submission.times_due = timezone.now()
        return
    if state == State.RUNNING:
        submission.times_due = timezone.now()
        submission.node = submission.node or records.text(status.node, 255)
        move(job, state, "Running.")
    elif state == State.QUEUED:
        starts.evict_all(submission)
        submission.interruption = ""
        move(job, state, "Back in the queue.", reason)
    else:
        starts.close_all(submission)
        causes.note(job, status.cause, records.text(status.reason, 2000))
        move(job, state, f"Held. {reason}", reason)


def _reason(job: Job, status: Status) -> str:
    said = records.text(status.reason, 2000)
    if status.phase is Phase.HELD:
        return causes.explain(job, status.cause, said, held=True)
    return f"The scheduler says: {said}" if said and status.phase is Phase.QUEUED else ""
