"""Copy an artifact's files from the job folder."""

import contextlib
from collections import Counter

from django.conf import settings
from django.utils import timezone

from gpuportal.schedulers.errors import ClusterError, NoRoom, Refused
from gpuportal.schedulers.transport import SMALL_TRANSFER_BYTES
from jobs import checkpoints, endings, hints
from jobs.models import Artifact, Event
from jobs.states import ON_CLUSTER
from jobs.transitions import record
from workers import browsing, markers, packing, records, staging
from workers.link import Link
from workers.pacing import later, older_than

# The runner could prune a larger checkpoint before it had all come, and then each one after it.
UNMARKED_BYTES = 16 << 20


class _NotYet(Exception):
    pass


class _OutOfReach(Exception):
    pass


def due(link: Link) -> list[int]:
    """Jobs take turns, beginning with those that only wait for their files. A job's newest checkpoint goes first."""
    pending = Artifact.objects.filter(
        stage=Artifact.Stage.PENDING, due__lte=timezone.now(), submission__account=link.lease.account_id
    )
    rows = list(pending.order_by("-kind", "-pinned", "-id").values("pk", "job", "job__state", "name", "needs", "due"))
    needed = {(row["job"], checkpoints.artifact_name(name)) for row in rows for name in row["needs"]}
    taken: Counter[int] = Counter()
    turns = []
    for row in sorted(rows, key=lambda row: (row["job"], row["name"]) not in needed):
        taken[row["job"]] += 1
        turns.append((taken[row["job"]], row["job__state"] in ON_CLUSTER, row["due"], row["pk"]))
    return [turn[-1] for turn in sorted(turns)]


def fetch(link: Link, artifact_id: int) -> bool:
    with staging.claimed(artifact_id, Artifact.Stage.PENDING) as artifact:
        if artifact is None:
            return False
        try:
            if artifact.kind == Artifact.Kind.FILE and not browsing.locate(link, artifact):
                return False
            _copy_or_wait(link, artifact)
        except staging.Damaged as error:
            with link.changing(artifact.submission) as job:
                staging.reject(job, artifact, str(error))
        except _NotYet:
            with link.changing(artifact.submission):
                staging.postpone(artifact, "It has not reached the job folder yet.", later(artifact.created))
        except _OutOfReach as error:
            with link.changing(artifact.submission) as job:
                if staging.advance(artifact, stage=Artifact.Stage.MISSING, problem=str(error)):
                    record(job, Event.Kind.NOTICE, f"{artifact.name} was not synced. {error}")
                    endings.finish_if_synced(job)
        except (ClusterError, OSError) as error:
            with link.changing(artifact.submission):
                staging.postpone(artifact, f"The transfer broke off, and will go on: {error}")
        else:
            with link.changing(artifact.submission):
                staging.advance(artifact, stage=Artifact.Stage.FETCHED, problem="")
    if artifact.stage == Artifact.Stage.FETCHED:
        hints.send("workers.verify", artifact_id)
    return True


def _copy_or_wait(link: Link, artifact: Artifact) -> None:
    """A file that is not there may be on a file system that is away. A model is always given that long to show."""
    try:
        _copy(link, artifact)
    except Refused as error:
        submission = artifact.submission
        with link.changing(submission):
            staging.advance(artifact, missing_since=artifact.missing_since or timezone.now())
        is_away = not link.sees(submission)
        patient = is_away or artifact.kind in (Artifact.Kind.MODEL, Artifact.Kind.OUTPUTS)
        if patient and not older_than(artifact.missing_since or timezone.now(), settings.MISSING_SECONDS):
            raise
        if is_away and artifact.kind == Artifact.Kind.CHECKPOINT:
            raise _OutOfReach("Its job folder cannot be seen. A resume looks for it again.") from None
        raise staging.Damaged(str(error)) from None


def _copy(link: Link, artifact: Artifact) -> None:
    if artifact.kind == Artifact.Kind.CHECKPOINT:
        if artifact.size > UNMARKED_BYTES and not artifact.marked:
            with contextlib.suppress(NoRoom):
                markers.place(link, artifact)
        _copy_manifest(link, artifact)
    elif artifact.kind != Artifact.Kind.FILE:
        report = browsing.reported(link, artifact.submission, artifact.source.rpartition("/")[0])
        with link.changing(artifact.submission):
            staging.advance(artifact, contents=report.packed)
    folder, parts = artifact.submission.folder, staging.parts(artifact)
    small = [part for part in parts if part.checksum.size <= SMALL_TRANSFER_BYTES]
    link.folders.fetch_all(folder, [(part.source, part.file, part.checksum.size) for part in small])

    def bring(part: staging.Part, offset: int, sink: packing.Sink) -> None:
        link.folders.stream(folder, part.source, offset, part.checksum.size, sink)

    if len(small) < len(parts):  # large ones are checked and packed while they come
        packing.pack(artifact, bring)


def _copy_manifest(link: Link, checkpoint: Artifact) -> None:
    path = f"{checkpoint.source}/{records.MANIFEST}"
    if (manifest := link.folders.read(checkpoint.submission.folder, path, records.MAX_MANIFEST_BYTES)) is None:
        # While its job runs, it may be on its way there without chirp, or the journal may be about to call it pruned.
        raise (Refused if checkpoint.submission.settled else _NotYet)("It is not in the job folder.")
    (checkpoint.staging / records.MANIFEST).write_bytes(manifest)
    # Not every runner names in its journal what a checkpoint needs and holds.
    with contextlib.suppress(records.Unreadable):
        described = records.checkpoint(checkpoint.folder_name, records.fields(manifest))
        if described is None:
            return
        holds = described.holds or checkpoint.holds
        if (described.needs, holds) != (checkpoint.needs, checkpoint.holds):
            with link.changing(checkpoint.submission):
                staging.advance(checkpoint, needs=described.needs, holds=holds)
                checkpoints.want(checkpoints.chain(checkpoint))
