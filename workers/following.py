"""Take in what is new in all of an account's job folders, in one round trip."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime

from django.conf import settings
from django.db.models import Q, QuerySet

from clusters.leases import LeaseLost
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.growth import JOURNAL_BYTES, RESULT_BYTES
from gpuportal.schedulers.values import Growth
from jobs import logs, units
from jobs.doctoring import diagnosis, examining
from jobs.doctoring.examining import Exam
from jobs.models import Event, Job, Submission
from jobs.states import State
from jobs.transitions import record
from workers import discovery, journal, outcomes, records, starts
from workers.link import Link
from workers.pacing import older_than

logger = logging.getLogger(__name__)

# A queued job is followed so that its start shows before the next tick. Those at the queue's head are the likely ones.
QUEUED_FOLLOWED = 50
MAX_LINE_BYTES = JOURNAL_BYTES // 2
MAX_JOURNAL_BYTES = 1 << 30  # over a month of progress, at a line a second
PAST_ANY_END = 2**62


def follow(link: Link, listed: QuerySet[Submission]) -> bool:
    """Returns whether more is waiting to be read."""
    undecided = listed.filter(settled=None)
    idle = Q(job__state=State.QUEUED, ended=None, missing_since=None, job__start_count=0)
    submissions = [*undecided.exclude(idle), *undecided.filter(idle)[:QUEUED_FOLLOWED]]
    grown = link.folders.follow({submission.folder: submission.offsets for submission in submissions})
    more = False
    for submission in submissions:
        try:
            more |= _take_in(link, submission, grown[submission.folder])
        except (LeaseLost, Unreachable):
            raise
        except Exception:  # whatever one job's folder holds, the others are still followed
            logger.exception("Could not store the news of job %s.", submission.job_id)
    return more


def _take_in(link: Link, submission: Submission, growths: Sequence[Growth]) -> bool:
    # Read before the rows are refreshed: only an end that was known before the files were read proves them whole.
    had_ended = submission.ended is not None
    growths = [growth for growth in growths if int(growth.path.split("/")[1]) >= submission.first_start]
    streams = [growth for growth in growths if _kind(growth) != "result"]
    results = [growth for growth in growths if _kind(growth) == "result"]

    offsets = dict(submission.offsets)
    if any(map(_usable, streams)):
        with link.changing(submission):
            submission.missing_since = None
            if not submission.settled:
                with examining.opened(submission.job) as exam:
                    _append(submission, streams, exam)
                    exam.read_log()
                    if all(map(_is_whole, streams)):  # or the log would seem silent while it lags behind
                        diagnosis.while_running(exam)
    if not all(map(_is_whole, [*streams, *(result for result in results if result.size <= RESULT_BYTES)])):
        # A file that cannot be read must not be asked for in a tight loop.
        return bool(submission.offsets != offsets)

    if result := _deciding(submission, results, had_ended):
        if _is_final(submission, result):
            with link.changing(submission):
                outcomes.by_result(submission, starts.find_or_open(submission, _start(result)), result.data)
    elif had_ended and outcomes.lack_is_certain(link, submission):
        launcher_log, unannounced = outcomes.launcher_log(link, submission), discovery.unannounced(link, submission)
        with link.changing(submission):
            for checkpoint in unannounced:
                discovery.note(submission, checkpoint)
            outcomes.by_scheduler(submission, launcher_log)
    return False


def _deciding(submission: Submission, results: Sequence[Growth], had_ended: bool) -> Growth | None:
    """A start on a node that was given up for lost may yet succeed. Its failure says nothing of the next start."""
    if not results:
        return None
    for result in results:
        if (read := records.result_if_readable(result.data)) and read.is_success:
            return result
    superseded = submission.starts.filter(folder__gt=_start(results[-1])).exists()
    return results[-1] if had_ended or not superseded else None


def _is_final(submission: Submission, result: Growth) -> bool:
    """Files that HTCondor copies back come in any order. Only the scheduler knows whether a kill was for memory."""
    read = records.result_if_readable(result.data)
    taken = sum(size for path, size in submission.offsets.items() if path.startswith(f"{_start(result)}/"))
    if read is None or taken < read.stream_bytes:
        relayed = submission.starts.filter(direct=False).exists()
        if relayed and not submission.ended:
            return False
        return read is None or (submission.ended is not None and _has_settled(submission.ended))
    return read.exit_code != outcomes.KILLED or submission.ended is not None or not read.time or _has_settled(read.time)


def _has_settled(moment: datetime) -> bool:
    return older_than(moment, settings.RESULT_SETTLE_SECONDS)


def _append(submission: Submission, streams: Sequence[Growth], exam: Exam) -> None:
    unfinished: str | None = None
    for growth in streams:
        # Starts are taken in order, so the next one waits while this one has more.
        if unfinished not in (None, _start(growth)):
            return
        if not _is_whole(growth):
            unfinished = _start(growth)
        if not (data := _usable(growth)):
            continue
        submission.offsets[growth.path] = growth.offset + len(data)
        if _kind(growth) == "journal":
            within_limit = _append_journal(submission, growth, data, exam)
        else:
            within_limit = _append_log(submission.job, data)
        if not within_limit:
            submission.offsets[growth.path] = PAST_ANY_END


def _append_journal(submission: Submission, growth: Growth, data: bytes, exam: Exam) -> bool:
    if growth.size > MAX_JOURNAL_BYTES:
        text = f"The journal has grown past {units.size(MAX_JOURNAL_BYTES)}, so progress and checkpoints stop here."
        record(submission.job, Event.Kind.NOTICE, text)
        return False
    journal.take_in(submission, _start(growth), data, exam)
    return True


def _append_log(job: Job, data: bytes) -> bool:
    room = max(0, settings.MAX_LOG_BYTES - job.log_size)
    logs.append(job, data[:room])
    if len(data) > room:
        limit = units.size(settings.MAX_LOG_BYTES)
        logs.append_heading(job, f"The portal keeps {limit} of a log. The rest is in the job folder")
    return len(data) <= room


def _usable(growth: Growth) -> bytes:
    """A journal's last line may be half written. It is read again later, unless it is too long to be a real one."""
    if _kind(growth) != "journal":
        return growth.data
    end = growth.data.rfind(b"\n") + 1
    return growth.data if len(growth.data) - end > MAX_LINE_BYTES else growth.data[:end]


def _is_whole(growth: Growth) -> bool:
    return growth.offset + len(growth.data) >= growth.size


def _start(growth: Growth) -> str:
    return growth.path.rpartition("/")[0]


def _kind(growth: Growth) -> str:
    return re.split("[-.]", growth.path.rpartition("/")[2])[0]
