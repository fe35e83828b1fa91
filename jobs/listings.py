"""The files that a job's script has written, as last seen on the cluster, and requests to fetch one."""

import dataclasses
import json
import posixpath
from dataclasses import dataclass
from datetime import UTC, datetime

from django.http import Http404
from django.utils.text import slugify

from jobs import disk, hints
from jobs.groups.privacy import Veil
from jobs.models import Artifact, Job
from jobs.states import IllegalMove
from jobs.transitions import locked

MOST_UNDER_WAY = 50


@dataclass(frozen=True)
class File:
    """`path` is within the working folder of the start whose folder has the number `start`."""

    path: str
    size: int
    mtime: float
    submission: int
    start: int

    @property
    def source(self) -> str:
        """Within the job folder."""
        return f"work/{self.start:04d}/{self.path}"

    @property
    def modified(self) -> datetime:
        return datetime.fromtimestamp(self.mtime, UTC)


@dataclass(frozen=True)
class Listing:
    """`more`: there are files beyond these. `time` is None until a worker has looked."""

    files: list[File]
    more: bool = False
    time: float | None = None

    @property
    def seen(self) -> datetime | None:
        return None if self.time is None else datetime.fromtimestamp(self.time, UTC)


def read(job: Job) -> Listing:
    """Also has a worker keep it fresh for a while."""
    for account_id in {row.account_id for row in job.submissions.all()}:
        hints.browse(account_id, job.pk)
    return stored(job)


def stored(job: Job) -> Listing:
    """From every cluster that it has been on. Of files with one path, the newest start's."""
    parts = [json.loads(path.read_bytes()) for path in job.data_folder.glob("files-*.json")]
    gone = set(job.submissions.filter(folder_removed=True).values_list("pk", flat=True))
    listed = (File(**file) for part in parts for file in part["files"] if file["submission"] not in gone)
    files = sorted(listed, key=lambda file: (file.path, file.start))
    newest = list({file.path: file for file in files}.values())
    return Listing(newest, any(part["more"] for part in parts), max((part["time"] for part in parts), default=None))


def write(job: Job, account_id: int, listing: Listing) -> None:
    disk.replace(job.data_folder / f"files-{account_id}.json", json.dumps(dataclasses.asdict(listing)).encode())


def copies(job: Job) -> dict[str, Artifact]:
    """The latest request for each path."""
    asked = job.artifacts.filter(kind=Artifact.Kind.FILE).exclude(stage=Artifact.Stage.PRUNED)
    latest, veil = {row.path: row for row in asked.order_by("id")}, Veil(job)
    for row in latest.values():
        row.problem = veil.text(row.problem)
    return latest


def request(job_id: int, path: str) -> Artifact:
    """Have the file fetched as it is now. It then stands among the job's artifacts, in place of an earlier copy."""
    with locked(job_id) as job:
        file = next((file for file in stored(job).files if file.path == path), None)
        if file is None:
            raise Http404(f"Job {job.pk} has no file “{path[:300]}” in its list of files.")
        if "\ufffd" in path:
            raise IllegalMove("This file's name is not UTF-8, so it cannot be fetched. Have the script rename it.")
        under_way = job.artifacts.filter(kind=Artifact.Kind.FILE, stage__in=Artifact.UNDER_WAY)
        if same := under_way.filter(path=path).first():
            return same
        if under_way.count() >= MOST_UNDER_WAY:
            raise IllegalMove(f"{MOST_UNDER_WAY} files of this job are on their way. Wait for one to arrive.")
        submission = job.submissions.get(pk=file.submission)
        stem, suffix = posixpath.splitext(posixpath.basename(path))
        number = job.artifacts.filter(kind=Artifact.Kind.FILE).count() + 1
        hints.wake(submission.account_id)
        return job.artifacts.create(
            submission=submission,
            kind=Artifact.Kind.FILE,
            name=f"file-{number}-{slugify(stem)[:60]}.{slugify(suffix)[:12]}".rstrip(".-"),
            path=path,
            source=file.source,
            size=file.size,
        )
