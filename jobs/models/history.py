from django.conf import settings
from django.db import models
from django.utils import timezone

from clusters.models import Cluster
from jobs.models.job import Job
from jobs.models.submission import Submission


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
    cluster = models.ForeignKey(Cluster, models.SET_NULL, null=True, related_name="starts")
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

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["submission", "folder"], name="start_folder")]
        indexes = [
            models.Index(fields=["ended"]),
            # All that GPU-hours are summed from, so that no row is read: each holds a long list of packages.
            models.Index(
                fields=[
                    *("ended", "began", "last_save", "evicted", "gpus", "cluster", "pool", "owner", "group"),
                    *("measured", "idle", "measured_at_save", "idle_at_save"),
                ],
                name="start_hours",
            ),
        ]

    def __str__(self) -> str:
        return f"start {self.number}"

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
