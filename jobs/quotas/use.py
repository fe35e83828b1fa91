"""How much of each limit is used, by user. Nothing is tallied, so nothing can drift from the rows that it counts."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db.models import DurationField, F, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least

from jobs.models import Artifact, Blob, Input, Job, OriginFile, Start, Submission
from jobs.models.datasets import Dataset
from jobs.states import ON_CLUSTER, State


@dataclass(frozen=True)
class Claim:
    """A job's place, which it has or waits for."""

    job: int
    owner: int
    sweep: int | None
    gpus: int


def claims(submissions: QuerySet[Submission]) -> list[Claim]:
    """By what was asked of the scheduler: a trial takes one node, and a resume may have changed the job's row."""
    rows = submissions.values_list("job", "job__owner", "job__sweep", "options__gpus", "options__nodes")
    return [Claim(job, owner, sweep, (gpus or 0) * (nodes or 1)) for job, owner, sweep, gpus, nodes in rows]


def places() -> dict[int, Claim]:
    """The jobs that a scheduler has or is about to have. Two submissions of one job never run at once."""
    live = Submission.objects.filter(closed=False, admitted=True, settled=None).order_by()
    # A job can be waiting while its last submission is still on its way out.
    held = claims(live.filter(job__state__in=[State.WAITING, State.SUBMITTING, *ON_CLUSTER]))
    return {claim.job: claim for claim in sorted(held, key=lambda claim: claim.gpus)}


def gpus(held: Collection[Claim]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for claim in held:
        counts[claim.owner] += claim.gpus
    return counts


def gpu_hours(users: Collection[int], since: datetime, now: datetime) -> dict[int, float]:
    """Those of deleted jobs too, and of starts that still run."""
    starts = Start.objects.filter(owner__in=users, gpus__gt=0).order_by()
    spans = starts.alias(
        first=Greatest("began", Value(since)), last=Least(Coalesce("ended", Value(now)), Value(now))
    ).filter(last__gt=F("first"))
    sums = spans.values("owner", "gpus").annotate(time=Sum(F("last") - F("first"), output_field=DurationField()))
    hours: dict[int, float] = defaultdict(float)
    # Apart, since with an OR between them SQLite would read every start that these users ever had.
    for row in sums.filter(ended=None).union(sums.filter(ended__gt=since), all=True):
        hours[row["owner"]] += row["gpus"] * row["time"].total_seconds() / 3600
    return hours


def storage(users: Collection[int]) -> Counter[int]:
    """Bytes on the portal. An upload has its full size from when it is announced."""
    datasets = Dataset.objects.filter(owner__in=users, kind=Dataset.Kind.UPLOAD).exclude(state=Dataset.State.REFUSED)
    artifacts = Artifact.objects.filter(job__owner__in=users, stage=Artifact.Stage.READY)
    sizes: Counter[int] = Counter()
    for sums in (
        datasets.order_by().values_list("owner").annotate(total=Sum(Coalesce("size", "upload_size"))),
        artifacts.order_by().values_list("job__owner").annotate(total=Sum("size")),
        Job.objects.filter(owner__in=users).order_by().values_list("owner").annotate(total=Sum("log_size")),
    ):
        sizes.update({owner: int(total) for owner, total in sums})
    sizes.update(_uploads(users))
    return sizes


def new_bytes(user_id: int, blobs: Collection[Blob]) -> int:
    """Of those that none of the user's jobs has yet."""
    sizes = {blob.pk: blob.size for blob in blobs}
    had = {
        *Input.objects.filter(job__owner=user_id, blob__in=sizes).order_by().values_list("blob", flat=True).distinct(),
        *Job.objects.filter(owner=user_id, project__in=sizes).order_by().values_list("project", flat=True).distinct(),
    }
    return sum(size for sha256, size in sizes.items() if sha256 not in had)


def _uploads(users: Collection[int]) -> Counter[int]:
    """A file counts once for a user, however many jobs have it."""
    columns = ("job__owner", "blob", "blob__size")
    inputs = Input.objects.filter(job__owner__in=users).order_by().values_list(*columns)
    origins = OriginFile.objects.filter(job__owner__in=users).order_by().values_list(*columns)
    projects = Job.objects.filter(owner__in=users, project__isnull=False).order_by()
    sizes: Counter[int] = Counter()
    for owner, _, size in inputs.union(origins, projects.values_list("owner", "project", "project__size")):
        sizes[owner] += size
    return sizes
