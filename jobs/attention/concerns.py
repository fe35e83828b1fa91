"""Find what needs attention. Each kind takes a fixed number of queries, which never read finished jobs of old."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet

from clusters.models import Account
from gpuportal.doctor import amounts, reading
from gpuportal.doctor.running import idleness, stall
from jobs import prepared, units
from jobs.attention import nodes
from jobs.models import Event, Job, Start, Submission, Symptom
from jobs.states import FINISHED, State

IDLE, HELD, LOOP, NODE, CONNECTION = "idle-gpu", "held", "restart-loop", "node", "connection"
HEADINGS = {
    CONNECTION: "Connections that are down",
    NODE: "Nodes where several jobs slowed or failed",
    IDLE: "Idle GPUs",
    LOOP: "Restart loops",
    HELD: "Held jobs",
}
STARTS_IN_A_LOOP = 3
LOOP_AGE = timedelta(days=1)  # a job whose last failed start is older has got going, or is only waiting

_IDLE_CAUSES = (idleness.IDLE_GPU, idleness.CPU_FALLBACK, reading.SLOW_DATA, stall.CAUSE)
_SHOWN = (
    *("name", "state", "outcome", "reason", "findings", "gpus", "nodes", "is_trial", "cancel_requested"),
    *("pause_requested", "owner__username", "account__cluster__name"),
)
_UNDER_WAY = (State.SUBMITTING, State.QUEUED, State.RUNNING)
_STARTS = prepared.Query(
    lambda ids: Start.objects.filter(pk__in=prepared.members(ids)).only(
        "began", "ended", "last_save", "node", "gpus", "number"
    )
)


@dataclass(frozen=True)
class Concern:
    """`since` is None if it is not known."""

    kind: str
    title: str
    evidence: list[str]
    since: datetime | None
    cluster: str
    job: Job | None = None
    node: str = ""
    account: Account | None = None


def find(now: datetime) -> list[Concern]:
    """By kind, and within a kind the oldest first."""
    found = [*_connections(), *_nodes(now), *_idle(), *_loops(now), *_held()]
    return sorted(found, key=lambda concern: ([*HEADINGS].index(concern.kind), concern.since or now))


def _jobs(**conditions: object) -> QuerySet[Job]:
    """Those that are not on their way out already."""
    jobs = Job.objects.filter(cancel_requested=False, pause_requested=False, **conditions)
    return jobs.select_related("owner", "account__cluster").only(*_SHOWN)


def _idle() -> Iterator[Concern]:
    suspects = _jobs(state=State.RUNNING, gpus__gt=0).exclude(findings=[])
    running = Q(job__in=suspects.values("pk"), ended=None)
    began = dict(Start.objects.filter(running).values_list("job", "began"))
    symptoms = Symptom.objects.filter(start__in=Start.objects.filter(running), cause__in=_IDLE_CAUSES)
    noticed = {(job, cause): time for job, cause, time in symptoms.values_list("start__job", "cause", "time")}
    for job in suspects:
        if found := [finding for finding in job.findings if finding["cause"] in _IDLE_CAUSES]:
            since = noticed.get((job.pk, found[0]["cause"])) or began.get(job.pk)
            evidence = [
                *(each["evidence"] for each in found),
                f"It holds {amounts.counted(job.gpus * job.nodes, 'GPU')}.",
            ]
            yield Concern(IDLE, found[0]["title"], evidence, since, job.cluster.name, job)


def _held() -> Iterator[Concern]:
    moves = Event.objects.filter(job__state=State.HELD, state=State.HELD).order_by().values_list("job")
    since = dict(moves.annotate(Max("time")))
    for job in _jobs(state=State.HELD):
        title = next((finding.get("title") for finding in job.findings if finding["fatal"]), "") or "It is held."
        evidence = [text] if (text := job.reason.removeprefix(title).strip()) else []
        yield Concern(HELD, title, evidence, since.get(job.pk), job.cluster.name, job)


def _loops(now: datetime) -> Iterator[Concern]:
    resumed = Submission.objects.filter(job=OuterRef("job"), pk__gt=OuterRef("pk"), automatic=False)
    # `finished` says nothing more, but keeps PostgreSQL from reading a whole index that has the state second.
    under_way = Submission.objects.filter(job__state__in=_UNDER_WAY, job__finished=None)
    current = under_way.filter(~Exists(resumed)).exclude(scheduler_id="")
    jobs_of = {
        pk: job_id
        for link in ("starts", "unheard_starts")
        for pk, job_id in current.filter(**{f"{link}__isnull": False}).order_by().values_list(link, "job")
    }
    counts = Counter(jobs_of.values())
    starts = defaultdict(list)
    for start in _STARTS.rows([pk for pk, job_id in jobs_of.items() if counts[job_id] >= STARTS_IN_A_LOOP]):
        starts[jobs_of[start.pk]].append(start)
    loops: dict[int, list[Any]] = {}
    for job_id, own in starts.items():
        own.sort(key=lambda start: start.began)
        saved = max((index for index, start in enumerate(own) if start.last_save), default=-1)
        vain: list[Any] = [start for start in own[saved + 1 :] if start.ended]
        if len(vain) >= STARTS_IN_A_LOOP and now - vain[-1].ended < LOOP_AGE:
            loops[job_id] = vain
    for job in _jobs(pk__in=loops):
        vain = loops[job.pk]
        lengths = [(start.ended - start.began).total_seconds() for start in vain]
        spent = sum(start.gpus * length for start, length in zip(vain, lengths, strict=True)) / 3600
        where = ", ".join(sorted({start.node for start in vain if start.node})[:5])
        unheard = sum(not start.number for start in vain)
        evidence = [
            f"The longest lasted {units.duration(max(lengths))}, and together they took {spent:,.2f} GPU-hours.",
            f"{unheard} of them died before the runner wrote anything." if unheard else "",
            f"They ran on {where}." if where else "",
            job.reason,
        ]
        title = f"It was started {len(vain)} times in a row, and saved no checkpoint."
        yield Concern(LOOP, title, [*filter(None, evidence)], vain[0].began, job.cluster.name, job)


def _nodes(now: datetime) -> Iterator[Concern]:
    for (cluster, node), troubles in nodes.suspects(now).items():
        slowed = sum(trouble.is_slowdown for trouble in troubles)
        counts = {"slowed": slowed, "failed": len(troubles) - slowed}
        title = " and ".join(f"{amounts.counted(count, 'job')} {verb}" for verb, count in counts.items() if count)
        evidence = [f"Job {trouble.job} of {trouble.owner}: {trouble.text}" for trouble in troubles[-5:]]
        yield Concern(NODE, f"{title} here.", evidence, troubles[0].time, cluster, node=node)


def _connections() -> Iterator[Concern]:
    """An account that nobody has connected, or whose owner has no job there, may well be down."""
    active = Job.objects.filter(state__in={*State} - FINISHED - {State.PAUSED}).order_by().values_list("account")
    waiting = dict(active.annotate(Count("pk")))
    expected = Q(owner=None, cluster__enabled=True, state__in=[Account.State.CONNECTED, Account.State.DROPPED])
    troubled = Account.objects.exclude(problem="").select_related("cluster", "owner")
    for account in troubled.filter(expected | Q(pk__in=waiting)):
        whose = f"{account.owner}'s account" if account.owner else "the shared account"
        title = f"The disk or quota of {whose} is full." if account.is_full else f"No contact through {whose}."
        jobs = [f"Unfinished jobs there: {waiting[account.pk]:,}."] if account.pk in waiting else []
        yield Concern(
            CONNECTION, title, [account.problem, *jobs], account.last_contact, account.cluster.name, account=account
        )
