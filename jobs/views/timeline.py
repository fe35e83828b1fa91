"""The timeline as a job's page shows it."""

import itertools

from jobs.models import Event, Job
from jobs.states import State

READ = 2000
SHOWN = 40
LONGEST_RUN = 4


def lines(job: Job, everything: bool) -> tuple[list[Event], bool]:
    """The events to show, and whether any were left out. Runs of checkpoints are folded to keep evictions in view."""
    # A start's own line says more than "running" does, and syncing usually takes a moment.
    events = job.events.exclude(state__in=[State.RUNNING, State.SYNCING])
    if everything:
        return list(events), False
    recent = list(events.reverse()[:READ])[::-1]
    folded: list[Event] = []
    for kind, group in itertools.groupby(recent, lambda event: event.kind):
        run = list(group)
        if kind == Event.Kind.CHECKPOINT and len(run) > LONGEST_RUN:
            run[1:-1] = [Event(kind=kind, time=run[-2].time, text=f"{len(run) - 2} more checkpoints.")]
        folded += run
    shown = folded[-SHOWN:]
    return shown, len(shown) < len(recent)
