"""Copy an artifact's files from the job folder."""

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import ClusterError, LoginRefused, Refused
from jobs import hints
from jobs.models import Artifact
from workers import records, staging
from workers.link import Link
from workers.pacing import older_than


def due(link: Link) -> QuerySet[Artifact]:
    """Models first, then the newest checkpoints."""
    pending = Artifact.objects.filter(stage=Artifact.Stage.PENDING, due__lte=timezone.now())
    return pending.filter(submission__account=link.lease.account_id).order_by("-kind", "-id")


def fetch(link: Link, artifact_id: int) -> bool:
    with staging.claimed(artifact_id, Artifact.Stage.PENDING) as artifact:
        if artifact is None:
            return False
        try:
            _copy_or_wait(link, artifact)
        except staging.Damaged as error:
            with link.changing(artifact.submission) as job:
                staging.reject(job, artifact, str(error))
        except (ClusterError, OSError) as error:
            with link.changing(artifact.submission):
                staging.postpone(artifact, f"The transfer broke off, and will go on: {error}")
            if isinstance(error, LoginRefused):
                raise
        else:
            with link.changing(artifact.submission):
                artifact.stage, artifact.problem = Artifact.Stage.FETCHED, ""
                artifact.save()
    if artifact.stage == Artifact.Stage.FETCHED:
        hints.send("workers.verify", artifact_id)
    return True


def _copy_or_wait(link: Link, artifact: Artifact) -> None:
    """A file that is not there may be on a file system that is away. A model is always given that long to show."""
    try:
        _copy(link, artifact)
    except Refused as error:
        artifact.missing_since = artifact.missing_since or timezone.now()
        patient = artifact.kind == Artifact.Kind.MODEL or not link.sees(artifact.submission)
        if patient and not older_than(artifact.missing_since, settings.MISSING_SECONDS):
            raise
        raise staging.Damaged(str(error)) from None


def _copy(link: Link, artifact: Artifact) -> None:
    folder = artifact.submission.folder
    if artifact.kind == Artifact.Kind.CHECKPOINT:
        manifest = link.folders.read(folder, f"{artifact.source}/{records.MANIFEST}", records.MAX_MANIFEST_BYTES)
        if manifest is None:
            raise Refused("It is missing from the job folder.")
        (artifact.staging / records.MANIFEST).write_bytes(manifest)
    for part in staging.parts(artifact):
        link.folders.fetch(folder, part.source, part.file, part.checksum.size)
