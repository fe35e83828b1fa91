"""Remove a job folder that is no longer used, but only if all that it holds is verified here."""

import re

from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.runner import repository
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.folders import Entry
from jobs import checkpoints, listings, submissions, units
from jobs.models import Artifact, Event, FolderRemoval, Submission
from jobs.transitions import record
from workers import browsing, records
from workers.following import PAST_ANY_END
from workers.link import Link
from workers.pacing import retry_time

# What the portal sent, the scheduler's records, and the runner's own bookkeeping and unfinished copies.
_OURS = re.compile(
    r"(inputs|origin|checkout|sending|incoming|keep|requests|replies|submits|work/[0-9]+(\.node[0-9]+)?\.runner)/.*"
    r"|starts/[0-9]+/(journal-[0-9]+\.jsonl|node-[0-9]+\.txt|result\.json|files\.json|[^/]*\.part)|(.*/)?__pycache__/.*"
    r"|secrets\.json|repository\.(tar|commit)"
    r"|spec\.json|gpuportal-runner\.pyz|launch\.sh|launcher\.log|job\.sub|job\.sbatch|\.[0-9]+\.part",
    re.DOTALL,
)


def due(link: Link) -> QuerySet[Submission]:
    return Submission.objects.filter(account=link.lease.account_id, tidy_due__lte=timezone.now()).order_by("tidy_due")


def tidy(link: Link, submission: Submission) -> None:
    users = submissions.sharing(submission)
    with link.changing(submission):
        if submission.tidy_due is None:  # its job was resumed
            return
        in_use = _is_in_use(users)
        submission.tidy_due = claim = retry_time(1 if in_use else 4)  # should the look below fail
    if in_use:
        return
    try:
        kept_because = _unsynced(link, submission)
    except Refused as error:
        kept_because = str(error)
    with link.changing(submission) as job:
        if submission.tidy_due != claim or _is_in_use(users):
            return
        submission.tidy_due, submission.kept_because = None, records.text(kept_because, 1000)
        if not kept_because:
            submission.folder_removed = True
            users.update(folder_removed=True)
            checkpoints.discard(job.artifacts.filter(submission__in=users, stage=Artifact.Stage.REMOTE))
            FolderRemoval.objects.create(account=submission.account, token=submission.token, folder=submission.folder)
            text = f"Everything in its folder on {submission.account.cluster} is here, so the folder is removed."
            record(job, Event.Kind.STOP, text)


def _is_in_use(users: QuerySet[Submission]) -> bool:
    under_way = Artifact.objects.filter(submission__in=users, stage__in=Artifact.UNDER_WAY)
    return users.filter(closed=False).exists() or under_way.exists()


def _unsynced(link: Link, submission: Submission) -> str:
    """What the folder holds that is not here, in words. Whatever is not recognised counts."""
    survey = link.folders.survey(submission.folder)
    if survey is None and not submissions.sharing(submission).filter(attempted=True).exists():
        return ""
    if survey is None:
        return "It could not be seen when the portal looked."
    if not survey.whole:
        return "It holds too many files to check, or some that cannot be listed."
    here = _paths_here(submission, survey.entries)
    left = [entry for entry in survey.entries if not (_OURS.fullmatch(entry.path) or entry.path in here)]
    copied = _copies_here(link, submission, left)
    left = [entry for entry in left if entry.size and entry.path not in copied]
    if not left:
        return ""
    largest, total = max(left, key=lambda entry: entry.size), units.size(sum(entry.size for entry in left))
    others = f" and {len(left) - 1:,} more" if len(left) > 1 else ""
    return f"It holds {total} that did not come back: {largest.path}{others}."


def _paths_here(submission: Submission, entries: list[Entry]) -> set[str]:
    job, users = submission.job, submissions.sharing(submission)
    ready = list(job.artifacts.filter(stage=Artifact.Stage.READY))
    # A checkpoint that newer ones here replace would be pruned at either end, and a damaged one is of no use.
    damaged = job.artifacts.filter(kind=Artifact.Kind.CHECKPOINT, stage=Artifact.Stage.UNUSABLE, failures=0)
    spare = {*checkpoints.superseded(job), *(row.folder_name for row in damaged)}
    sources = {row.source for row in ready if not row.path} | {f"checkpoints/{name}" for name in spare}
    read = {(path, size) for row in users for path, size in row.offsets.items() if size != PAST_ANY_END}
    here = {
        entry.path
        for entry in entries
        if entry.path in sources or "/".join(entry.path.split("/")[:2]) in sources or (entry.path, entry.size) in read
    }
    here |= {entry.path for entry in entries if entry.path.startswith("work/") and entry.mtime == repository.MTIME}
    archives = {int(row.source.split("/")[1]): row.contents for row in ready if row.contents}
    for file in browsing.work_files(submission, entries):
        packed = archives.get(file.start, {}).get(file.path) == file.size
        replaced = any(start > file.start and file.path in contents for start, contents in archives.items())
        if packed or replaced:
            here.add(file.source)
    return here


def _copies_here(link: Link, submission: Submission, entries: list[Entry]) -> set[str]:
    """Those that are an upload or a fetched file. By checksum, since weights keep their size as they are trained."""
    job = submission.job
    known = set(job.inputs.values_list("name", "blob__size", "blob__sha256"))
    known |= {(path, row.size, row.sha256) for path, row in listings.copies(job).items() if row.is_ready}
    sizes = {(path, size) for path, size, _ in known}
    alike = [file for file in browsing.work_files(submission, entries) if (file.path, file.size) in sizes]
    found = link.folders.measure(submission.folder, {file.source: file.size for file in alike})
    return {file.source for file in alike if (file.path, *found.get(file.source, ())) in known}
