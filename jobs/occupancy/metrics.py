"""The portal's figures for Prometheus. What is unknown or stale has no sample, so that it shows as a gap."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import Count, Q
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from clusters.models import Account
from jobs import hints
from jobs.attention import concerns
from jobs.hours import sums
from jobs.hours.spans import DAYS, Span
from jobs.hours.sums import Hours
from jobs.models import Job
from jobs.occupancy import now
from jobs.states import State

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_HOURS = {
    "gpu_hours": "spent",
    "useful_gpu_hours": "spent, and were not seen to waste",
    "idle_gpu_hours": "were seen to leave idle",
    "lost_gpu_hours": "lost to evictions",
    "saved_gpu_hours": "kept through evictions by their checkpoints",
    "unmeasured_gpu_hours": "spent with no telemetry, which count as useful",
}


def text() -> bytes:
    return generate_latest(_Portal())


class _Portal(Collector):
    def collect(self) -> Iterator[Metric]:
        clusters = now.report()
        yield from _gpus(clusters)
        yield from _health(clusters)
        yield from _jobs(clusters)
        yield from _hours(clusters)


def _gpus(clusters: list[now.ClusterNow]) -> Iterator[Metric]:
    wholes = [(each.cluster.name, each.whole) for each in clusters if not each.is_stale]
    pools = [(each.cluster.name, *pair) for each in clusters if not each.is_stale for pair in each.pools.items()]
    yield _gauge(
        "cluster_gpus",
        "A cluster's GPUs, each counted once.",
        ["cluster", "model", "state"],
        ((cluster, *rest) for cluster, row in wholes for rest in _states(row) if rest[1] != "elsewhere"),
    )
    yield _gauge(
        "pool_gpus",
        "A pool's GPUs. Pools can share them, and those in use through another are in the state elsewhere.",
        ["cluster", "pool", "model", "state"],
        ((cluster, pool, *rest) for cluster, pool, row in pools for rest in _states(row)),
    )
    yield _gauge(
        "cluster_queued_jobs",
        "Everybody's jobs that wait for GPUs.",
        ["cluster"],
        ((cluster, row.queued) for cluster, row in wholes),
    )
    yield _gauge(
        "pool_queued_jobs",
        "Everybody's jobs that wait for GPUs and would take this pool's.",
        ["cluster", "pool"],
        ((cluster, pool, row.queued) for cluster, pool, row in pools),
    )
    yield _gauge(
        "pool_typical_wait_seconds",
        "The median wait of the portal's recent jobs.",
        ["cluster", "pool"],
        ((c.cluster.name, pool, row.wait.seconds) for c in clusters for pool, row in c.pools.items() if row.wait),
    )


def _health(clusters: list[now.ClusterNow]) -> Iterator[Metric]:
    yield _gauge(
        "sample_age_seconds",
        "Since the cluster's GPUs were last counted.",
        ["cluster"],
        ((each.cluster.name, each.age_seconds) for each in clusters),
    )
    wanted = Account.objects.filter(state__in=(Account.State.CONNECTED, Account.State.DROPPED))
    accounts = list(wanted.only("cluster", "state", "problem"))
    for name, what, chosen in (
        ("connections", "Accounts that are meant to be connected.", accounts),
        ("connections_down", "Those of them that are signed out or out of contact.", filter(_is_down, accounts)),
    ):
        counts = Counter(account.cluster_id for account in chosen)
        yield _gauge(name, what, ["cluster"], ((each.cluster.name, counts[each.cluster.pk]) for each in clusters))
    yield _gauge("worker_up", "1 if a worker has lately been heard from.", [], [(hints.worker_is_alive(),)])


def _jobs(clusters: list[now.ClusterNow]) -> Iterator[Metric]:
    counts = dict(Job.objects.order_by().values_list("state").annotate(Count("pk")))
    yield _gauge("jobs", "The portal's jobs.", ["state"], ((state, counts.get(state, 0)) for state in State.values))
    found = Counter((concern.cluster, concern.kind) for concern in concerns.find(timezone.now()))
    keys = ((each.cluster.name, kind) for each in clusters for kind in concerns.HEADINGS)
    yield _gauge(
        "needs_attention", "Entries of the list for staff.", ["cluster", "kind"], ((*key, found[key]) for key in keys)
    )


def _hours(clusters: list[now.ClusterNow]) -> Iterator[Metric]:
    """With the hours that were spent in none of today's pools, so that a sum over the labels is whole."""
    names = {each.cluster.pk: each.cluster.name for each in clusters}
    spent = {(each.cluster.name, pool): Hours() for each in clusters for pool in each.pools}
    for (cluster_id, pool), hours in sums.totals(Q(), Span.last(), "cluster", "pool").items():
        key = (names.get(cluster_id or 0, ""), pool)
        spent[key] = spent.get(key, Hours()) + hours
    for name, what in _HOURS.items():
        yield _gauge(
            f"pool_{name}",
            f"GPU-hours of the last {DAYS} days that the portal's jobs {what}.",
            ["cluster", "pool"],
            ((*key, hours.fields()[name]) for key, hours in spent.items()),
        )


def _is_down(account: Account) -> bool:
    return account.state == Account.State.DROPPED or (bool(account.problem) and not account.is_full)


def _states(row: now.Row) -> Iterator[tuple[str, str, int]]:
    return ((model, state, getattr(figures, state)) for model, figures in row.models.items() for state in now.STATES)


def _gauge(name: str, what: str, labels: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> Metric:
    """Each row has the labels' values, and then the gauge's."""
    family = GaugeMetricFamily(f"gpuportal_{name}", what, labels=labels)
    for *values, value in rows:
        if value is not None:
            family.add_metric([str(each) for each in values], float(value))
    return family
