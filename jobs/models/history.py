from django.conf import settings
from django.db import models
from django.utils import timezone

from clusters.models import Cluster
from jobs.models.job import Job
from jobs.models.submission import Submission


class Start(models.Model):
    """One execution on a node, timed by the node's clock. It outlives its job, since its GPU-hours were spent."""

    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="starts")
    submission = models.ForeignKey(Submission, models.SET_NULL, null=True, related_name="starts")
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
    last_seen = models.DateTimeField()
    last_save = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)
    evicted = models.BooleanField(default=False)

    epoch_began = models.DateTimeField(null=True)
    epoch_seconds = models.FloatField(null=True, help_text="A moving average.")
    inherited_steps = models.PositiveIntegerField(default=0, help_text="Of the epoch under way, from a checkpoint.")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["submission", "folder"], name="start_folder")]
        indexes = [models.Index(fields=["ended"])]

    def __str__(self) -> str:
        return f"start {self.number}"

    @property
    def folder_number(self) -> int:
        """It can be ahead of `number`, since a start that dies before its first word is not counted."""
        return int(self.folder.rpartition("/")[2])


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
