"""Bring a restored database into line with the files that came with it, and with clusters that have gone on."""

import shutil
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from clusters import leases
from clusters.models import Checkup
from jobs import series, storage
from jobs.models import Artifact, Blob, Event, Job, Series, Submission
from jobs.models.datasets import Dataset
from jobs.outlines import PACKED
from jobs.states import FINISHED
from portal.backups.archive import Ending

_LACKING = "It was not in the backup that the portal was restored from."


@transaction.atomic
def mend(ending: Ending, made: str) -> None:
    for job in Job.objects.filter(pk__in=ending.deleted_jobs):
        _delete(job)
    for name in ending.lacking:
        _do_without(name)
    leases.revoke_all()
    Checkup.objects.all().delete()  # its asker has left, and a login could ring their phone
    # A transfer's parts are not in a backup.
    under_way = Artifact.objects.filter(stage__in=Artifact.UNDER_WAY)
    under_way.update(stage=Artifact.Stage.PENDING, due=timezone.now(), missing_since=None)
    # The time for which the portal was gone does not count towards giving a job up.
    still_open = Submission.objects.filter(closed=False)
    still_open.update(missing_since=None, restored=True)
    # Any of these may have been sent since. `workers.rejoining` looks for each before it is.
    still_open.filter(attempted=False).update(attempted=True, delivered=False, due=timezone.now())
    text = f"The portal was restored from its backup of {made}."
    unfinished = Job.objects.exclude(state__in=FINISHED)
    unfinished.update(revision=F("revision") + 1)
    Event.objects.bulk_create(
        Event(job_id=pk, kind=Event.Kind.NOTICE, text=text) for pk in unfinished.values_list("pk", flat=True)
    )


def _delete(job: Job) -> None:
    """Its owner deleted it during the backup, so only a part of it is here."""
    for name in job.artifacts.exclude(file="").values_list("file", flat=True):
        storage.remove(name)
    shutil.rmtree(job.data_folder, ignore_errors=True)
    job.starts.update(packages={})
    job.delete()


def _do_without(name: str) -> None:
    path = Path(settings.HOME, name)
    match name.split("/"):
        case ["artifacts", *stored]:
            for artifact in Artifact.objects.filter(file="/".join(stored), stage=Artifact.Stage.READY):
                _lose(artifact)
        case ["job-data", job, "log"]:
            Job.objects.filter(pk=int(job)).update(log_size=_size(path))
        case ["job-data", job, _]:
            for row in Series.objects.filter(job=int(job)):
                if row.path == path:
                    _shorten(row)
        case ["datasets", key, _]:
            Dataset.objects.filter(key=key).update(state=Dataset.State.REFUSED, problem=f"{_LACKING} Upload it again.")
        case ["inputs", _, sha256]:
            Blob.objects.filter(pk=sha256, inputs=None, origin_files=None, projects=None).delete()


def _lose(artifact: Artifact) -> None:
    """A resume looks for a missing checkpoint in the job folder."""
    is_checkpoint = artifact.kind == Artifact.Kind.CHECKPOINT
    artifact.stage = Artifact.Stage.MISSING if is_checkpoint else Artifact.Stage.UNUSABLE
    artifact.file, artifact.problem = "", _LACKING
    artifact.save()
    if is_checkpoint:
        newest = Artifact.objects.filter(job=artifact.job_id, kind=artifact.kind, stage=Artifact.Stage.READY).first()
        Job.objects.filter(pk=artifact.job_id).update(
            checkpoint_epoch=newest.epoch if newest else None, checkpoint_step=newest.step if newest else 0
        )


def _shorten(row: Series) -> None:
    if points := _size(row.path) // PACKED.size:
        row.points = points
        series.sum_up(row)
        row.save()
    else:
        row.delete()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
