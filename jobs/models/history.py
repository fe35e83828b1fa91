from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.utils import timezone

from clusters.models import Cluster
from jobs.models import tallies
from jobs.models.job import Job
from jobs.models.submission import Submission


class Starts(models.QuerySet["Start"]):
    """Whatever changes a start's hours first takes it out of the tallies."""

    def update(self, **fields: Any) -> int:
        with transaction.atomic(savepoint=False):
            if any(self.model._meta.get_field(name).attname in tallies.SOURCES for name in fields):  # type: ignore[union-attr]
                self.untally()
            return super().update(**fields)

    def delete(self) -> tuple[int, dict[str, int]]:
        with transaction.atomic(savepoint=False):
            self.untally()
            return super().delete()

    def untally(self) -> None:
        """Call in a transaction. Those that are not tallied are locked too, so that they stay so until it ends."""
        rows = self.select_for_update(of=["self"], no_key=True).order_by("pk")
        if tallied := [row for row in rows.values_list("id", "tallied", *tallies.SOURCES, named=True) if row.tallied]:
            sheet = tallies.Sheet()
            for row in tallied:
                sheet.enter(row, sign=-1)
            sheet.write()
            Start.objects.filter(pk__in=[row.id for row in tallied]).update(tallied=False)


class Start(models.Model):
    """One execution on a node. It outlives its job, since its GPU-hours were spent.

    `began` and `ended` are the scheduler's once it has told them. All other times are by the node's clock.
    A start of which only the scheduler knows has no job and no submission, and is `unheard_in` one.
    """

    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="starts")
    submission = models.ForeignKey(Submission, models.SET_NULL, null=True, related_name="starts")
    unheard_in = models.ForeignKey(Submission, models.SET_NULL, null=True, related_name="unheard_starts")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="starts")
    group = models.ForeignKey("Group", models.SET_NULL, null=True, related_name="starts")
    cluster = models.ForeignKey(Cluster, models.SET_NULL, null=True, related_name="starts", db_index=False)
    number = models.PositiveIntegerField(help_text="Among the job's starts, from 1.")
    folder = models.CharField(max_length=32, help_text="Within the job folder.")

    node = models.CharField(max_length=255, blank=True)
    pool = models.CharField(max_length=100, blank=True)
    gpus = models.PositiveIntegerField()
    gpu_models = models.JSONField(default=list)
    python = models.CharField(max_length=100, blank=True)
    packages = models.JSONField(default=dict)
    direct = models.BooleanField(default=True, help_text="Off: it cannot reach the job folder, as without chirp.")

    began = models.DateTimeField()
    first_seen = models.DateTimeField(
        null=True, help_text="The runner's `began`, once the scheduler's has replaced it."
    )
    last_seen = models.DateTimeField()
    last_save = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)
    evicted = models.BooleanField(default=False)

    # In GPU-seconds: those that telemetry covers, the idle among them, and both as they stood at `last_save`.
    measured = models.FloatField(default=0)
    idle = models.FloatField(default=0)
    measured_at_save = models.FloatField(default=0)
    idle_at_save = models.FloatField(default=0)

    epoch_began = models.DateTimeField(null=True)
    epoch_seconds = models.FloatField(null=True, help_text="A moving average.")
    inherited_steps = models.PositiveIntegerField(default=0, help_text="Of the epoch under way, from a checkpoint.")
    tallied = models.BooleanField(default=False, help_text="Its hours are in the tallies.")

    objects = Starts.as_manager()

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["submission", "folder"], name="start_folder")]
        indexes = [
            models.Index(fields=["ended"]),
            models.Index(fields=["owner", "ended", "began", "gpus"], name="start_quota"),
            models.Index(fields=["began", "gpus", "cluster", "pool"], name="start_waits"),
            # All that GPU-hours are summed from, so that no row is read: each holds a long list of packages.
            models.Index(
                fields=[
                    *("tallied", "ended", "began", "last_save", "evicted", "gpus", "cluster", "pool", "owner", "group"),
                    *("measured", "idle", "measured_at_save", "idle_at_save"),
                ],
                name="start_hours",
            ),
        ]

    def __str__(self) -> str:
        return f"start {self.number}"

    def save(self, *arguments: Any, **options: Any) -> None:
        with transaction.atomic(savepoint=False):
            if self.pk:
                Start.objects.filter(pk=self.pk).untally()
            self.tallied = False
            super().save(*arguments, **options)

    def delete(self, *arguments: Any, **options: Any) -> tuple[int, dict[str, int]]:
        with transaction.atomic(savepoint=False):
            Start.objects.filter(pk=self.pk).untally()
            return super().delete(*arguments, **options)

    @property
    def folder_number(self) -> int:
        """It can be ahead of `number`, since a start that dies before its first word is not counted."""
        return int(self.folder.rpartition("/")[2])


class Symptom(models.Model):
    """When a finding appeared in a start. The job itself drops its findings at its next start."""

    start = models.ForeignKey(Start, models.CASCADE, related_name="symptoms")
    cause = models.CharField(max_length=50)
    title = models.TextField()
    time = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["start", "cause"], name="one_symptom")]

    def __str__(self) -> str:
        return self.title


class Event(models.Model):
    """A line of the timeline. Their order is that of arrival, since the clocks of portal and node can differ."""

    class Kind(models.TextChoices):
        STATE = "state"
        REQUEST = "request"
        START = "start"
        RESUME = "resume"
        CHECKPOINT = "checkpoint"
        EVICTION = "eviction"
        STOP = "stop"
        NOTICE = "notice"
        PROTECTION = "protection"
        FINDING = "finding"

    job = models.ForeignKey(Job, models.CASCADE, related_name="events")
    time = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=16)
    state = models.CharField(max_length=16, blank=True, help_text="The state entered, if this is a move.")
    text = models.TextField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text
