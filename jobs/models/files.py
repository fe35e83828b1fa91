from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from jobs.models.job import Job
from jobs.models.submission import Submission


class Blob(models.Model):
    """An uploaded file's content, stored once however many jobs use it."""

    sha256 = models.CharField(max_length=64, primary_key=True)
    size = models.PositiveBigIntegerField()
    touched = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.sha256

    @property
    def path(self) -> Path:
        return Path(settings.HOME, "inputs", self.sha256[:2], self.sha256)


class Input(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="inputs")
    name = models.CharField(max_length=255)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="inputs")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="input_name")]

    def __str__(self) -> str:
        return self.name


class Artifact(models.Model):
    """A model or a checkpoint. Only a ready one is offered."""

    class Kind(models.TextChoices):
        MODEL = "model"
        CHECKPOINT = "checkpoint"

    class Stage(models.TextChoices):
        PENDING = "pending"
        FETCHED = "fetched"
        READY = "ready"
        UNUSABLE = "unusable"

    UNDER_WAY = (Stage.PENDING, Stage.FETCHED)

    job = models.ForeignKey(Job, models.CASCADE, related_name="artifacts")
    submission = models.ForeignKey(Submission, models.CASCADE, related_name="artifacts")
    kind = models.CharField(max_length=16)
    name = models.CharField(max_length=100)
    source = models.CharField(max_length=100, help_text="Its file or folder, within the job folder.")
    epoch = models.PositiveIntegerField(null=True)
    position = models.PositiveIntegerField(null=True)
    size = models.PositiveBigIntegerField(default=0)
    sha256 = models.CharField(max_length=64, blank=True)
    created = models.DateTimeField(default=timezone.now)

    stage = models.CharField(max_length=16, default=Stage.PENDING, db_index=True)
    due = models.DateTimeField(default=timezone.now)
    failures = models.PositiveIntegerField(default=0)
    missing_since = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)
    file = models.FileField(max_length=255, blank=True)

    class Meta:
        ordering = ["-kind", "-position", "-id"]  # the model, then the newest checkpoint
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="artifact_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def staging(self) -> Path:
        return Job(pk=self.job_id).data_folder / "incoming" / str(self.pk)


class Series(models.Model):
    """One metric's points, in a file of little-endian doubles: x, y, x, y..."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="series")
    name = models.CharField(max_length=200)
    points = models.PositiveBigIntegerField(default=0, help_text="Points past this in the file were never committed.")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="series_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def path(self) -> Path:
        return Job(pk=self.job_id).data_folder / f"series-{self.pk}.f64"
