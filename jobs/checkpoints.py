"""Which of a job's checkpoints to resume from, to fetch and to keep. Whatever changes one needs the job locked."""

import shutil
from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs import storage
from jobs.models import Artifact, Job

Stage = Artifact.Stage


def artifact_name(folder_name: str) -> str:
    return f"checkpoint-{folder_name}.tar"


def of(job: Job) -> QuerySet[Artifact]:
    """Those that exist at either end, newest first."""
    return job.artifacts.filter(kind=Artifact.Kind.CHECKPOINT).exclude(stage__in=[*Artifact.NOT_SYNCED, Stage.PRUNED])


def chain(checkpoint: Artifact) -> list[Artifact]:
    """What a resume from it reads: those that it needs, then itself. Empty if one of them is lost."""
    names = [artifact_name(name) for name in checkpoint.needs]
    found = {row.name: row for row in of(checkpoint.job).filter(name__in=names)} if names else {}
    return [*(found[name] for name in names), checkpoint] if found.keys() == set(names) else []


def newest_chain(job: Job) -> list[Artifact]:
    return next(filter(None, map(chain, of(job))), [])


def want(checkpoints: Iterable[Artifact]) -> None:
    remote = Artifact.objects.filter(pk__in=[row.pk for row in checkpoints], stage=Stage.REMOTE)
    remote.update(stage=Stage.PENDING, due=timezone.now())


def look_again(artifacts: QuerySet[Artifact]) -> None:
    """Give those that were missing another chance."""
    artifacts.filter(stage=Stage.MISSING).update(stage=Stage.REMOTE, problem="")


def prune(job: Job) -> None:
    """Remove the portal's copies of all but the newest few whole ones, the pinned ones, and those that they need."""
    if not job.keep_checkpoints:
        return
    rows = list(of(job))
    kept = _kept(rows, job.keep_checkpoints)
    discard(row for row in rows if row.folder_name not in kept and row.stage in (Stage.READY, Stage.PENDING))


def superseded(job: Job) -> set[str]:
    """The folder names of those that pruning would not keep, at either end."""
    if not job.keep_checkpoints:
        return set()
    rows = list(job.artifacts.filter(kind=Artifact.Kind.CHECKPOINT))
    return {row.folder_name for row in rows} - _kept(rows, job.keep_checkpoints)


def discard(artifacts: Iterable[Artifact]) -> None:
    """The rows stay, so that a journal which names one again does not bring it back."""
    doomed = list(artifacts)
    Artifact.objects.filter(pk__in=[row.pk for row in doomed]).update(stage=Stage.PRUNED, problem="")
    stored = [row.file.name for row in doomed if row.file.name]
    storage.expect_removal(stored)

    def remove_files() -> None:
        for row in doomed:
            shutil.rmtree(row.staging, ignore_errors=True)
        for name in stored:
            storage.remove(name)

    transaction.on_commit(remove_files)


def _kept(newest_first: list[Artifact], count: int) -> set[str]:
    """Only one that is here with all that it needs counts, so nothing goes before what replaces it is safe."""
    ready = {row.folder_name for row in newest_first if row.is_ready}
    kept: set[str] = set()
    for row in newest_first:
        with_needs = {row.folder_name, *row.needs}
        if count > 0 or row.pinned:
            kept |= with_needs
        count -= ready >= with_needs
    return kept
