"""The kinds of fault, and the seeded order in which they come."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.soak import job_faults as job
from tests.soak import portal_faults as portal
from tests.soak.judge import CLUSTER_DISK_FULL


@dataclass(frozen=True)
class Kind:
    """Faults overlap unless they share a `lane`. A `wide` one strikes every job."""

    name: str
    strike: Callable
    weight: int = 1
    lane: str | None = None
    wide: bool = False


KINDS = (
    Kind("vacate", partial(job.evict, scheduler="htcondor", script="condor_vacate_job {}"), 2),
    Kind("fast vacate", partial(job.evict, scheduler="htcondor", script="condor_vacate_job -fast {}"), 2),
    Kind("hold and release", job.hold_and_release, 2),
    Kind("killed starter", job.kill_starter, 2),
    Kind("chirp off", partial(job.switch_chirp, on=False), lane="chirp"),
    Kind("chirp on", partial(job.switch_chirp, on=True), lane="chirp"),
    Kind("preemption", job.preempt, 2, "nodes"),
    Kind("requeue", partial(job.evict, scheduler="slurm", script="scontrol requeue Incomplete {}"), 2),
    Kind("killed step", job.kill_step, 2),
    Kind("lost node", job.lose_node, lane="nodes"),
    Kind("requeue forbidden", job.forbid_requeue, lane="nodes"),
    Kind("time limit", job.reach_time_limit),
    Kind("over its memory", job.exceed_memory),
    Kind("rehearsed eviction", job.interrupt),
    Kind("pause and resume", job.pause, 2),
    Kind("move to Slurm", partial(job.pause, source="htcondor", target="slurm"), 2),
    Kind("move to HTCondor", partial(job.pause, source="slurm", target="htcondor"), 2),
    Kind("corrected script", job.correct_script),
    Kind("cancel", job.cancel),
    Kind("truncated checkpoint", partial(job.damage_checkpoint, truncate=True)),
    Kind("corrupted checkpoint", partial(job.damage_checkpoint, truncate=False)),
    Kind("worker killed", partial(portal.kill, words=portal.WORKER), lane="worker", wide=True),
    Kind("worker killed in a submit", partial(portal.kill_in_submit, words=portal.WORKER), lane="worker", wide=True),
    Kind("worker killed in a transfer", partial(portal.kill_in_transfer, words=portal.WORKER), 1, "worker", True),
    Kind("web killed", partial(portal.kill, words=portal.WEB), 2, "web", wide=True),
    Kind("Redis wiped", portal.wipe_redis, wide=True),
    Kind("Redis killed", partial(portal.kill, words=portal.REDIS), lane="redis", wide=True),
    Kind("SSH cut in a submit", partial(portal.kill_in_submit, words=portal.SSH), lane="worker", wide=True),
    Kind("SSH cut in a transfer", partial(portal.kill_in_transfer, words=portal.SSH), lane="worker", wide=True),
    Kind("schedd stopped", partial(portal.stop_scheduler, daemon="condor_schedd"), lane="schedd", wide=True),
    Kind("slurmctld stopped", partial(portal.stop_scheduler, daemon="slurmctld"), lane="slurmctld", wide=True),
    Kind("portal's disk full", partial(portal.fill_disk, disk="portal_disk"), lane="portal disk", wide=True),
    Kind(CLUSTER_DISK_FULL, partial(portal.fill_disk, disk="cluster_disk"), lane="cluster disk", wide=True),
)


def draw(seed, kinds):
    """An endless order: each kind once, then shuffled decks in which each appears as often as its weight."""
    chance = random.Random(seed)
    weighted = [kind for kind in kinds for _ in range(kind.weight)]
    # Chirp can only be switched on once it is off.
    switches = itertools.cycle([kind for kind in KINDS if kind.lane == "chirp" and kind in kinds])
    for deck in itertools.chain([kinds], itertools.repeat(weighted)):
        for kind in chance.sample(deck, len(deck)):
            yield next(switches) if kind.lane == "chirp" else kind
