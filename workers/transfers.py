"""Copy an artifact's files from the job folder."""

from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers.errors import Refused, Unreachable
from jobs import hints
from jobs.models import Artifact
from workers import records, staging
from workers.link import Link


def due(link: Link) -> QuerySet[Artifact]:
    """Models first, then the newest checkpoints."""
    pending = Artifact.objects.filter(stage=Artifact.Stage.PENDING, due__lte=timezone.now())
    return pending.filter(submission__account=link.lease.account_id).order_by("-kind", "-id")


def fetch(link: Link, artifact_id: int) -> bool:
    with staging.claimed(artifact_id, Artifact.Stage.PENDING) as artifact:
        if artifact is None:
            return False
        try:
            _copy(link, artifact)
        except (Refused, staging.Damaged) as error:
            with link.changing(artifact.submission) as job:
                staging.reject(job, artifact, str(error))
        except (Unreachable, OSError) as error:
            with link.changing(artifact.submission):
                staging.postpone(artifact, f"The transfer broke off, and will go on: {error}")
        else:
            with link.changing(artifact.submission):
                artifact.stage, artifact.problem = Artifact.Stage.FETCHED, ""
                artifact.save()
    if artifact.stage == Artifact.Stage.FETCHED:
        hints.send("workers.verify", artifact_id)
    return True


def _copy(link: Link, artifact: Artifact) -> None:
    folder = artifact.submission.folder
    if artifact.kind == Artifact.Kind.CHECKPOINT:
        manifest = link.folders.read(folder, f"{artifact.source}/{records.MANIFEST}", records.MAX_MANIFEST_BYTES)
        if manifest is None:
            raise staging.Damaged("It is missing from the job folder.")
        (artifact.staging / records.MANIFEST).write_bytes(manifest)
    for part in staging.parts(artifact):
        link.folders.fetch(folder, part.source, part.file, part.checksum.size)
