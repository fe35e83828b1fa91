"""Put a job's secrets into its folder with each submission, and take them out once its scheduler is done with it."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Exists, OuterRef, QuerySet

from gpuportal.runner.secrets import FILE
from gpuportal.schedulers.errors import Refused
from jobs import submissions
from jobs.models import Submission
from jobs.models.secrets import SecretsFile
from jobs.secrets import sending
from workers.link import Link

BATCH = 20
# By account. Without it, the removal after a pause could take the file that a quick resume has just sent.
_turns: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


@contextlib.contextmanager
def staging(link: Link, submission: Submission) -> Iterator[dict[str, bytes]]:
    """Gives the files to stage. They are recorded first, so that even a stage which breaks off is cleaned up."""
    if not submission.job.secrets:
        yield {}
        return
    content = sending.render(submission.job)
    with _turns[submission.account_id]:
        with link.changing(submission):
            SecretsFile.objects.filter(submission__in=submissions.sharing(submission)).delete()
            SecretsFile.objects.create(submission=submission)
        yield {FILE: content}


def spent(link: Link) -> QuerySet[SecretsFile]:
    # With a join, SQLite would go through every submission to find these few.
    closed = Submission.objects.filter(pk=OuterRef("pk"), account=link.lease.account_id, closed=True)
    return SecretsFile.objects.filter(Exists(closed))


def remove_spent(link: Link) -> None:
    for pk in spent(link).order_by("?").values_list("pk", flat=True)[:BATCH]:  # so that none that fails holds up others
        with _turns[link.lease.account_id], contextlib.suppress(Refused):
            if row := spent(link).filter(pk=pk).select_related("submission").first():
                link.folders.discard(row.submission.folder, [FILE])
                with link.lease.held():
                    row.delete()
