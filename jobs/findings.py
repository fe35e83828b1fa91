"""A job's findings. Each source replaces only its own. Call with the job locked."""

from collections.abc import Sequence
from typing import Any

from django.utils import timezone

from gpuportal.doctor.findings import Finding
from jobs.models import Event, Job
from jobs.states import State

# In the order in which they are shown. Findings stored without a source are the scheduler's.
SCHEDULER, LOG, QUEUE, RUNNING = SOURCES = ("scheduler", "log", "queue", "running")
MAX_EVENTS = 50


def of(job: Job, source: str) -> list[Finding]:
    return [Finding.from_json(fields) for fields in job.findings if source_of(fields) == source]


def put(job: Job, source: str, found: Sequence[Finding]) -> None:
    """A new one that leaves the job's state as it is goes into the timeline, where it outlasts the start."""
    known = {fields["cause"] for fields in job.findings}
    for finding in found:
        is_news = finding.cause not in known and not finding.fatal
        if is_news and job.events.filter(kind=Event.Kind.FINDING).count() < MAX_EVENTS:
            job.events.create(kind=Event.Kind.FINDING, text=finding.title)
        if is_news and source != QUEUE and (start := job.starts.only("job").last()):
            start.symptoms.update_or_create(
                cause=finding.cause, defaults={"title": finding.title, "time": timezone.now()}
            )
    kept = [fields for fields in job.findings if source_of(fields) != source]
    every = [*kept, *({**finding.to_json(), "source": source} for finding in found)]
    job.findings = sorted(every, key=lambda fields: (not fields["fatal"], SOURCES.index(source_of(fields))))


def outdate(job: Job, state: State) -> None:
    """Drop those that no longer hold once the job is in that state."""
    if state in (State.SUBMITTING, State.QUEUED, State.RUNNING):
        job.findings = []
    gone = (QUEUE, RUNNING) if state == State.HELD else (QUEUE,)
    job.findings = [fields for fields in job.findings if source_of(fields) not in gone]


def source_of(fields: dict[str, Any]) -> str:
    return str(fields.get("source", SCHEDULER))
