"""Nodes on which several jobs have slowed or failed of late, for reasons that need not be their own."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Max, Q

from gpuportal.doctor import slowdown
from jobs import findings, shortages
from jobs.models import Start, Symptom
from jobs.states import State

LOOK_BACK = timedelta(days=1)
SEVERAL = 3
NODES_FAULTS = ("gpu-hardware", "gpu-busy", "nccl-timeout")
# These may be the node's, as may a failure with no finding. Any other finding blames the job.
DOUBTFUL = ("cuda-mismatch", "disk-full", "shared-memory", "no-internet")
_WHERE = ("cluster__name", "node")

Node = tuple[str, str]  # its cluster's name, and its own


@dataclass(frozen=True)
class Trouble:
    cluster: str
    nodes: str
    job: int
    owner: str
    time: datetime
    text: str
    is_slowdown: bool = False
    is_doubtful: bool = False


def suspects(now: datetime) -> dict[Node, list[Trouble]]:
    """With one trouble for each job, the oldest first.

    A faulty script fails wherever it lands. So doubtful failures count once for each owner, and only until a job
    succeeds on the node.
    """
    since = now - LOOK_BACK
    successes = _last_starts(since, State.SUCCEEDED)
    succeeded: dict[Node, datetime] = {}
    for cluster, names, time in Start.objects.filter(successes).order_by().values_list(*_WHERE).annotate(Max("ended")):
        for name in names.split(", "):
            succeeded[cluster, name] = max(time, succeeded.get((cluster, name), since))

    by_node: dict[Node, dict[int, Trouble]] = defaultdict(dict)
    for trouble in sorted([*_slowdowns(since), *_failures(since), *_unheard(since)], key=lambda each: each.time):
        for name in filter(None, trouble.nodes.split(", ")):
            if not trouble.is_doubtful or trouble.time > succeeded.get((trouble.cluster, name), since):
                by_node[trouble.cluster, name].setdefault(trouble.job, trouble)
    return {
        node: list(troubles.values())
        for node, troubles in by_node.items()
        if len({each.owner if each.is_doubtful else each.job for each in troubles.values()}) >= SEVERAL
    }


def _last_starts(since: datetime, state: State) -> Q:
    return Q(ended__gt=since, job__state=state, job__finished__gt=since, number=F("job__start_count"), evicted=False)


def _slowdowns(since: datetime) -> Iterator[Trouble]:
    symptoms = Symptom.objects.filter(time__gt=since, cause=slowdown.CAUSE).exclude(start__job=None)
    columns = (f"start__{name}" for name in (*_WHERE, "job", "owner__username"))
    for cluster, nodes, job, owner, time, title in symptoms.values_list(*columns, "time", "title"):
        yield Trouble(cluster, nodes, job, owner, time, title, is_slowdown=True)


def _failures(since: datetime) -> Iterator[Trouble]:
    starts = Start.objects.filter(_last_starts(since, State.FAILED))
    columns = (*_WHERE, "job", "owner__username", "ended", "job__findings", "job__exit_code")
    for cluster, nodes, job, owner, ended, stored, exit_code in starts.values_list(*columns):
        found = next((finding for finding in stored if finding["fatal"]), None)
        if found is None:
            text = "It ended without a result." if exit_code is None else f"It failed with exit code {exit_code}."
            yield Trouble(cluster, nodes, job, owner, ended, text, is_doubtful=True)
        elif (found["cause"], findings.source_of(found)) == (shortages.DISK, findings.SCHEDULER):
            continue  # it took more than it had asked for
        elif found["cause"] in (*NODES_FAULTS, *DOUBTFUL):
            yield Trouble(cluster, nodes, job, owner, ended, found["title"], is_doubtful=found["cause"] in DOUBTFUL)


def _unheard(since: datetime) -> Iterator[Trouble]:
    starts = Start.objects.filter(ended__gt=since, unheard_in__unwanted=False, unheard_in__leaving=False)
    text = "A start died before the runner wrote anything."
    for cluster, nodes, job, owner, ended in starts.values_list(*_WHERE, "unheard_in__job", "owner__username", "ended"):
        if job and ended:
            yield Trouble(cluster, nodes, job, owner, ended, text, is_doubtful=True)
