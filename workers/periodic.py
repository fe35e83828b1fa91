"""The periodic tasks, and the clock that sends them. They only look for due rows, so one that is lost costs a wait."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from celery import beat
from django.conf import settings

from jobs import hints
from jobs.datasets import checking
from jobs.models import Artifact
from workers.app import app
from workers.notifying import sending
from workers.pacing import Every


def rescan() -> None:
    """Find the tasks whose message was lost, or that had to wait."""
    for artifact_id in Artifact.objects.filter(stage=Artifact.Stage.FETCHED).values_list("pk", flat=True):
        hints.send("workers.verify", artifact_id)
    for dataset_id in checking.due().values_list("pk", flat=True):
        hints.send("workers.check_dataset", dataset_id)
    sending.scan()


class StandIn:
    """What one worker does while no beat is heard from, as under `gpuportal start`."""

    def __init__(self) -> None:
        self._rescan, self._sweep = Every(), Every()

    def tick(self) -> None:
        if hints.beat_is_alive():
            return
        if self._rescan.due(settings.RETRY_SECONDS):
            rescan()
        if self._sweep.due(settings.SWEEP_SECONDS):
            hints.send("workers.sweep")


def run_beat(pulse: Path | None) -> None:
    class Clock(beat.Scheduler):
        """Keeps no file, and no connection that a restart of Redis would spoil."""

        producer = None  # type: ignore[assignment]

        def setup_schedule(self) -> None:
            at_once = datetime.fromtimestamp(0, UTC)
            every = {"workers.rescan": settings.RETRY_SECONDS, "workers.sweep": settings.SWEEP_SECONDS}
            for task, seconds in every.items():
                self.add(name=task, task=task, schedule=seconds, last_run_at=at_once)

        def apply_entry(self, entry: beat.ScheduleEntry, producer: object = None) -> None:
            hints.send(str(entry.task))

        def tick(self, *args: Any, **options: Any) -> float:
            if hints.note_beat() and pulse:
                pulse.touch()
            if not hints.worker_is_alive():  # what is due stays due, and nothing piles up in Redis
                return float(settings.SCAN_SECONDS)
            return float(super().tick(*args, **options))

    beat.Service(app, max_interval=1, scheduler_cls=Clock).start()
