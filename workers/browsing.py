"""List a job's files, and find one that its owner has asked for: from its runner while it runs, else in its folder."""

import contextlib
import json
import re
import time
from dataclasses import dataclass

from django.conf import settings

from gpuportal.schedulers.archive import is_confined
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.folders import Entry
from jobs import listings, submissions
from jobs.listings import File, Listing
from jobs.models import Artifact, Job, Start, Submission
from workers import records, staging
from workers.link import Link
from workers.pacing import older_than, soon

MOST_FILES = 5000
_LISTING_BYTES = 8 << 20
_WORK = re.compile(r"work/([0-9]{1,9})/(.+)", re.DOTALL)


@dataclass(frozen=True)
class Reported:
    """A start's own list. `packed`: the sizes of those that are in its archive, by path."""

    files: list[File]
    more: bool
    packed: dict[str, int]


def refresh(link: Link, job_ids: list[int]) -> None:
    for job in Job.objects.filter(pk__in=job_ids):
        files: dict[str, File] = {}
        more = False
        for submission in submissions.folders(job):
            if submission.account_id == link.lease.account_id and not submission.folder_removed:
                found = _listed(link, submission)
                files |= {file.path: file for file in found.files}
                more |= found.more
        shown = list(files.values())[-MOST_FILES:]
        listings.write(job, link.lease.account_id, Listing(shown, more or len(files) > len(shown), time.time()))


def _listed(link: Link, submission: Submission) -> Listing:
    if start := _serving(submission):
        report = reported(link, submission, start.folder)
        return Listing(report.files, report.more)
    survey = link.folders.survey(submission.folder, "work")
    return Listing(work_files(submission, survey.entries), not survey.whole) if survey else Listing([])


def reported(link: Link, submission: Submission, start: str) -> Reported:
    try:
        fields = records.fields(link.folders.read(submission.folder, f"{start}/files.json", _LISTING_BYTES) or b"")
    except records.Unreadable:
        fields = {}
    listed = fields.get("files")
    files, packed = [], {}
    for item in listed if isinstance(listed, list) else []:
        path = records.text(item.get("path"), 4096) if isinstance(item, dict) else ""
        if is_confined(path):
            size, mtime = records.count(item.get("size"), 2**62) or 0, records.moment(item.get("mtime"))
            files.append(
                File(path, size, mtime.timestamp() if mtime else 0, submission.pk, int(start.rpartition("/")[2]))
            )
            if item.get("packed") is True:
                packed[path] = size
    return Reported(files, bool(fields.get("more")), packed)


def work_files(submission: Submission, entries: list[Entry]) -> list[File]:
    """What scripts have left in the job folder, the oldest start's first."""
    found = [
        File(parts[2], entry.size, min(max(entry.mtime, 0), time.time()), submission.pk, int(parts[1]))
        for entry in entries
        if (parts := _WORK.fullmatch(entry.path)) and is_confined(entry.path) and "/__pycache__/" not in entry.path
    ]
    return sorted(found, key=lambda file: file.start)


def locate(link: Link, artifact: Artifact) -> bool:
    """Find out where a file can be copied from, and its checksum. Returns False while its runner is being asked."""
    try:
        return bool(artifact.sha256) or _find(link, artifact)
    except Refused as error:
        raise staging.Damaged(str(error)) from None


def _find(link: Link, artifact: Artifact) -> bool:
    submission = artifact.submission
    found = _reply(link, artifact) if artifact.marked else None
    if found:
        source = f"replies/{artifact.pk}"
    elif _serving(submission):
        _ask(link, artifact)
        return False
    elif measured := link.folders.measure(submission.folder, {artifact.source: artifact.size}).get(artifact.source):
        source, found = artifact.source, records.Checksum(*measured)
    else:
        raise staging.Damaged("It cannot be read in the job folder. It may have been on a node that the job has left.")
    with link.changing(submission):
        return staging.advance(artifact, source=source, size=found.size, sha256=found.sha256)


def _serving(submission: Submission) -> Start | None:
    """The start whose runner can be asked just now."""
    current = submissions.sharing(submission).filter(settled=None)
    return Start.objects.filter(submission__in=current, ended=None, direct=True).last()


def _ask(link: Link, artifact: Artifact) -> None:
    if older_than(artifact.created, settings.FILE_REPLY_SECONDS):
        raise staging.Damaged("The running job did not hand it over.")
    if not artifact.marked:
        request = json.dumps({"path": artifact.path}).encode()
        link.folders.write(artifact.submission.folder, f"requests/{artifact.pk}.json", request)
    with link.changing(artifact.submission):
        staging.advance(artifact, marked=True, due=soon())


def _reply(link: Link, artifact: Artifact) -> records.Checksum | None:
    data = link.folders.read(artifact.submission.folder, f"replies/{artifact.pk}.json", 1 << 16)
    if data is None:
        return None
    error = "Its reply cannot be read."
    with contextlib.suppress(records.Unreadable):
        fields = records.fields(data)
        error = records.text(fields.get("error"), 500) or error
        return records.checksum(fields)
    raise staging.Damaged(f"The running job could not hand it over: {error}")
