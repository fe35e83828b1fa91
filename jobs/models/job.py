from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from clusters.models import Account, Cluster
from jobs.states import FINISHED, ON_CLUSTER, State


class Job(models.Model):
    """What the user asked for, and the latest that is known of it. Change it only inside `transitions.locked`."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="jobs")
    name = models.CharField(max_length=255)
    entry = models.CharField(max_length=255)
    arguments = models.JSONField(default=list)
    code_hash = models.CharField(max_length=64)
    seed = models.PositiveIntegerField()
    warnings = models.JSONField(default=list)

    # Pools and the environment are kept by name, so that a job's record outlives their rows.
    account = models.ForeignKey(Account, models.PROTECT, related_name="jobs")
    environment = models.CharField(max_length=50)
    pools = models.JSONField(default=list)
    job_length = models.CharField(max_length=50, blank=True, help_text="Empty: the one that fits `minutes`.")
    gpus = models.PositiveIntegerField()
    cpus = models.PositiveIntegerField()
    memory_mb = models.PositiveIntegerField()
    disk_mb = models.PositiveIntegerField()
    minutes = models.PositiveIntegerField(null=True)
    checkpoint_epochs = models.PositiveIntegerField(null=True)
    checkpoint_minutes = models.FloatField(null=True)

    state = models.CharField(max_length=16, default=State.SUBMITTING)
    outcome = models.CharField(max_length=16, blank=True, help_text="The state that follows syncing.")
    reason = models.TextField(blank=True)
    findings = models.JSONField(default=list)
    exit_code = models.IntegerField(null=True)
    cancel_requested = models.BooleanField(default=False)
    created = models.DateTimeField(default=timezone.now)
    finished = models.DateTimeField(null=True)
    revision = models.PositiveBigIntegerField(default=0, help_text="Grows with every change that a page could show.")

    epoch = models.PositiveIntegerField(null=True)
    epochs = models.PositiveIntegerField(null=True)
    step = models.PositiveIntegerField(null=True)
    steps = models.PositiveIntegerField(null=True)
    epochs_done = models.FloatField(default=0, help_text="With the fraction of the one under way.")
    seconds_left = models.FloatField(null=True)
    metrics = models.JSONField(default=dict)
    start_count = models.PositiveIntegerField(default=0)
    checkpoint_epoch = models.PositiveIntegerField(null=True)
    log_size = models.PositiveBigIntegerField(default=0, help_text="Bytes past this in the file were never committed.")

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["owner", "-id"]), models.Index(fields=["owner", "state", "-id"])]

    def __str__(self) -> str:
        return f"job {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("jobs:detail", args=[self.pk])

    @property
    def cluster(self) -> Cluster:
        return self.account.cluster

    @property
    def data_folder(self) -> Path:
        """Its log, its metrics and its transfers under way."""
        return Path(settings.HOME, "job-data", str(self.pk))

    @property
    def elapsed_seconds(self) -> float:
        return ((self.finished or timezone.now()) - self.created).total_seconds()

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED

    @property
    def is_cancelling(self) -> bool:
        return self.cancel_requested and not self.is_finished

    @property
    def can_cancel(self) -> bool:
        return (self.state == State.SUBMITTING or self.state in ON_CLUSTER) and not self.cancel_requested

    @property
    def can_interrupt(self) -> bool:
        return self.state == State.RUNNING and not self.cancel_requested
