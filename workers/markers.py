"""Keep the job folder's markers up to date: those that forbid pruning a checkpoint, and requests for files."""

from django.db.models import Q, QuerySet

from jobs.models import Artifact
from workers.link import Link


def outdated(link: Link) -> QuerySet[Artifact]:
    """Only a running job prunes or replies, so a folder that has none is left until it has."""
    missing = Q(marked=False, pinned=True, stage__in=[Artifact.Stage.REMOTE, *Artifact.UNDER_WAY, Artifact.Stage.READY])
    stale = Q(marked=True, pinned=False) & ~Q(stage__in=Artifact.UNDER_WAY)
    live = link.listed().filter(settled=None)
    return Artifact.objects.filter(
        missing | stale,
        job__in=live.values("job"),
        submission__account=link.lease.account_id,
        submission__folder__in=live.values("folder"),
    )


def update(link: Link, artifact: Artifact) -> None:
    if artifact.pinned:
        place(link, artifact)
        return
    link.folders.discard(artifact.submission.folder, _paths(artifact))
    _note(link, artifact, False)


def place(link: Link, checkpoint: Artifact) -> None:
    link.folders.write(checkpoint.submission.folder, _paths(checkpoint)[0], b"")
    _note(link, checkpoint, True)


def _paths(artifact: Artifact) -> list[str]:
    if artifact.kind == Artifact.Kind.CHECKPOINT:
        return [f"keep/{artifact.folder_name}"]
    return [f"requests/{artifact.pk}.json", f"replies/{artifact.pk}", f"replies/{artifact.pk}.json"]


def _note(link: Link, artifact: Artifact, marked: bool) -> None:
    artifact.marked = marked
    with link.lease.held():
        Artifact.objects.filter(pk=artifact.pk).update(marked=marked)
