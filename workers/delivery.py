"""Before a submit, put into its job folder what is too large to stage: checkpoints, a commit, data and large inputs."""

import hashlib
import io
import tarfile
from typing import IO

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import ClusterError, Refused
from gpuportal.schedulers.sending import Cargo
from jobs import checkpoints, endings, storage, submissions
from jobs.models import Artifact, Event, Job, Submission
from jobs.transitions import record
from workers import datasets, discovery, fetching, records, rejoining, spec, submitting
from workers.following import PAST_ANY_END
from workers.link import Link
from workers.pacing import later, older_than


def due(link: Link) -> QuerySet[Submission]:
    """Only once every earlier submission is confirmed gone and has been read to its end."""
    lingering = Submission.objects.filter(Q(closed=False) | Q(settled=None), job=OuterRef("job"), pk__lt=OuterRef("pk"))
    return (submitting.waiting(link) | rejoining.doubted(link)).filter(
        ~Exists(lingering), delivered=False, due__lte=timezone.now()
    )


def deliver(link: Link, submission_id: int) -> bool:
    if (submission := due(link).filter(pk=submission_id).select_related("job").first()) is None:
        return False
    with link.changing(submission):
        submission.due = later(submission.created)  # whatever goes wrong below, it is not tried again at once
    try:
        if submission.attempted:
            rejoining.look_for(link, submission, _follow_on)
            return True
        steps = (rejoining.clear_folder, _carry_checkpoints, datasets.deliver, fetching.deliver)
        if not all(step(link, submission) for step in steps):
            return False
        _send_inputs(link, submission)
        _send_origin(link, submission)
    except (Refused, FileNotFoundError, tarfile.TarError, records.Unreadable) as error:
        submitting.give_up(link, submission, f"Its files could not be sent to the cluster. {error}")
        return False
    except (ClusterError, storage.Unavailable) as error:
        said = f"{error.strerror}." if isinstance(error, storage.Unavailable) else str(error)
        with link.changing(submission) as job:
            if not submission.closed:
                job.reason = f"Sending its files broke off, and will go on: {records.text(said, 1000)}"
        return False
    with link.changing(submission) as job:
        if not submission.closed:
            _follow_on(job, submission)
    return True


def _follow_on(job: Job, submission: Submission) -> None:
    """Starts are numbered through the whole job, so that no two checkpoints share a name."""
    paths = [path for row in job.submissions.all() for path in row.offsets]
    named = [records.checkpoint(row.folder_name, {}) for row in job.artifacts.filter(kind=Artifact.Kind.CHECKPOINT)]
    used = [
        *(int(path.split("/")[1]) for path in paths),
        *(start.folder_number for start in job.starts.all()),
        *(checkpoint.start for checkpoint in named if checkpoint),
    ]
    submission.first_start = max(max(used, default=0) + 1, submission.first_start)
    ended = [path for row in submissions.sharing(submission) for path in row.offsets]
    results = {f"{path.rpartition('/')[0]}/result.json" for path in ended}
    submission.offsets = dict.fromkeys([*ended, *results], PAST_ANY_END)
    submission.delivered, submission.due, job.reason = True, timezone.now(), ""
    submissions.tidy_at(job, timezone.now(), but=submission)


def _carry_checkpoints(link: Link, submission: Submission) -> bool:
    """Returns whether the newest is there now. It may first have to come from another cluster."""
    if not checkpoints.of(submission.job).exists():
        return True
    listed = discovery.on_cluster(link, submission)
    present = listed or set()
    with link.changing(submission) as job:
        if submission.closed:
            return False
        checkpoints.look_again(job.artifacts.filter(name__in=map(checkpoints.artifact_name, present)))
        only_there = checkpoints.of(job).filter(
            submission__in=submissions.sharing(submission), stage=Artifact.Stage.REMOTE
        )
        if listed is None and _holds_the_newest(job, only_there):
            submission.missing_since = submission.missing_since or timezone.now()
            if not older_than(submission.missing_since, settings.MISSING_SECONDS):
                job.reason = "Its job folder, which holds its last checkpoint, cannot be seen. Waiting for it."
                return False
        submission.missing_since = None
        for row in only_there:
            if row.folder_name not in present:
                discovery.note_lost(job, row.folder_name, Artifact.Stage.MISSING, "It is missing from the job folder.")
        needed = checkpoints.newest_chain(job)
        awaited = [row for row in needed if not row.is_ready and row.folder_name not in present]
        checkpoints.want(awaited)
        if needed:
            job.reason = f"{'Fetching' if awaited else 'Sending'} its {needed[-1].phrase}."
        else:
            record(job, Event.Kind.NOTICE, "None of its checkpoints is whole, so training starts from the beginning.")
    if awaited:
        return False
    for row in needed:
        if row.is_ready:
            _send_checkpoint(link, submission, row)
    return True


def _holds_the_newest(job: Job, rows: QuerySet[Artifact]) -> bool:
    return any(row in rows for row in checkpoints.newest_chain(job))


def _send_checkpoint(link: Link, submission: Submission, checkpoint: Artifact) -> None:
    with storage.read(str(checkpoint.file)) as packed:
        mended = _send_folder(link, submission, checkpoint.source, packed)
    with link.changing(submission) as job:
        elsewhere = job.artifacts.filter(pk=checkpoint.pk).exclude(submission__in=submissions.sharing(submission))
        elsewhere.update(submission=submission, marked=False)
        if mended:
            text = f"The {checkpoint.phrase} was damaged on the cluster, and the portal's copy has replaced it."
            record(job, Event.Kind.NOTICE, text)


def _send_folder(link: Link, submission: Submission, target: str, packed: IO[bytes]) -> bool:
    """From the tar that `packing` made. Returns whether a file had to be replaced."""
    with tarfile.open(fileobj=packed, mode="r:") as archive:
        members = {member.name.partition("/")[2]: archive.extractfile(member) or io.BytesIO() for member in archive}
        manifest = members[records.MANIFEST].read()
        own = records.Checksum(len(manifest), hashlib.sha256(manifest).hexdigest())
        files = {**records.manifest(manifest), records.MANIFEST: own}
        cargo = [Cargo(f"{target}/{name}", members[name], file.size, file.sha256) for name, file in files.items()]
        return link.folders.send(submission.folder, cargo)


def _send_inputs(link: Link, submission: Submission) -> None:
    inputs = {f"inputs/{file.name}": file.blob for file in submission.job.inputs.select_related("blob")}
    if there := link.folders.survey(submission.folder, "inputs"):
        link.folders.discard(submission.folder, [entry.path for entry in there.entries if entry.path not in inputs])
    for path, blob in inputs.items():
        if blob.size > submissions.LARGE_INPUT_BYTES:
            with blob.path.open("rb") as content:
                link.folders.send(submission.folder, [Cargo(path, content, blob.size, blob.sha256)])


def _send_origin(link: Link, submission: Submission) -> None:
    for file in submission.job.origin_files.select_related("blob"):
        with file.blob.path.open("rb") as content:
            if file.name == endings.MODEL:
                cargo = Cargo(spec.origin_path(file), content, file.blob.size, file.blob.sha256)
                link.folders.send(submission.folder, [cargo])
            else:
                _send_folder(link, submission, spec.origin_path(file), content)
