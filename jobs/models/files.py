from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.text import slugify

from jobs import units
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
    name = models.CharField(max_length=1024)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="inputs")
    unpacked = models.BooleanField(default=False, help_text="It came out of the job's project.")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="input_name")]

    def __str__(self) -> str:
        return self.name


class OriginFile(models.Model):
    """A copy of another job's artifact, which this job starts from. A checkpoint comes after those that it needs."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="origin_files")
    name = models.CharField(max_length=100)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="origin_files")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name


class Artifact(models.Model):
    """Something that a job made, in the folder of `submission` or here. Only a ready one is offered."""

    class Kind(models.TextChoices):
        MODEL = "model"
        CHECKPOINT = "checkpoint"
        OUTPUTS = "outputs"  # what a failed script had written
        FILE = "file"  # one that the owner asked for

    class Stage(models.TextChoices):
        REMOTE = "remote"  # on the cluster, and not asked for
        PENDING = "pending"
        FETCHED = "fetched"
        READY = "ready"
        UNUSABLE = "unusable"
        MISSING = "missing"  # a checkpoint that was not in its folder, which may only have been out of reach
        PRUNED = "pruned"

    UNDER_WAY = (Stage.PENDING, Stage.FETCHED)
    NOT_SYNCED = (Stage.UNUSABLE, Stage.MISSING)

    job = models.ForeignKey(Job, models.CASCADE, related_name="artifacts")
    submission = models.ForeignKey(Submission, models.CASCADE, related_name="artifacts")
    kind = models.CharField(max_length=16)
    name = models.CharField(max_length=100)
    source = models.TextField(help_text="Its file or folder, within the job folder.")
    path = models.TextField(blank=True, help_text="Of a file that was asked for, within the script's working folder.")
    epoch = models.PositiveIntegerField(null=True)
    position = models.PositiveIntegerField(null=True)
    step = models.PositiveIntegerField(default=0, help_text="Batches done in the epoch after `epoch`.")
    round = models.PositiveIntegerField(default=0, help_text="How often the script had exited 85.")
    needs = models.JSONField(default=list, help_text="The folders of the checkpoints that a resume from it also reads.")
    holds = models.JSONField(default=list, help_text="What is in a checkpoint, in the runner's words.")
    contents = models.JSONField(default=dict, help_text="The sizes of the script's files in an archive, by path.")
    empty = models.BooleanField(default=False, help_text="It is a model's archive with nothing in it.")
    pinned = models.BooleanField(default=False)
    marked = models.BooleanField(default=False, help_text="The job folder has a `keep/` or `requests/` entry for it.")
    size = models.PositiveBigIntegerField(default=0)
    sha256 = models.CharField(max_length=64, blank=True)
    created = models.DateTimeField(default=timezone.now)

    stage = models.CharField(max_length=16, default=Stage.PENDING)
    due = models.DateTimeField(default=timezone.now)
    failures = models.PositiveIntegerField(default=0)
    missing_since = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)
    file = models.FileField(max_length=255, blank=True)

    class Meta:
        ordering = ["-kind", "-round", "-position", "-step", "-id"]  # checkpoints last, and the newest of them first
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="artifact_name")]
        # Nearly all are ready, and SQLite would search those by an index of every stage.
        indexes = [
            models.Index(fields=["stage"], condition=models.Q(stage="pending"), name="pending_artifacts"),
            models.Index(fields=["stage"], condition=models.Q(stage="fetched"), name="fetched_artifacts"),
            models.Index(fields=["job", "stage", "size"], name="artifact_sizes"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_ready(self) -> bool:
        return self.stage == self.Stage.READY

    @property
    def folder_name(self) -> str:
        """A checkpoint's, as the runner and manifests name it."""
        return self.source.rpartition("/")[2]

    @property
    def title(self) -> str:
        if self.kind != self.Kind.CHECKPOINT:
            return self.path or self.name
        return f"Checkpoint, {self.moment}"

    @property
    def phrase(self) -> str:
        """For the middle of a sentence."""
        return f"checkpoint of {self.moment}" if self.kind == self.Kind.CHECKPOINT else self.kind

    @property
    def moment(self) -> str:
        """A checkpoint's, such as "epoch 5, batch 120"."""
        if self.round and self.epoch is None:
            return f"round {self.round}"
        return units.place(self.epoch, self.step) + (f", round {self.round}" if self.round else "")

    @property
    def download_name(self) -> str:
        """A checkpoint's own name counts finished epochs, so in mid-epoch it would seem to be one behind its title."""
        return f"checkpoint-{slugify(self.moment)}.tar" if self.step else self.name

    @property
    def staging(self) -> Path:
        return Job.data_folder_of(self.job_id) / "incoming" / str(self.pk)


class Series(models.Model):
    """One metric's points, in a file of little-endian doubles: x, y, x, y..."""

    class Source(models.TextChoices):
        HOOK = "hook"
        LOG = "log"

    class Axis(models.TextChoices):
        EPOCH = "epoch"
        STEP = "step"

    job = models.ForeignKey(Job, models.CASCADE, related_name="series")
    source = models.CharField(max_length=8, default=Source.HOOK)
    axis = models.CharField(max_length=8, default=Axis.EPOCH)
    name = models.CharField(max_length=200)
    points = models.PositiveBigIntegerField(default=0, help_text="Points past this in the file were never committed.")
    # These spare a comparison the file. The extremes leave out the last point, which a log often prints again.
    lowest = models.FloatField(null=True)
    highest = models.FloatField(null=True)
    last_x = models.FloatField(null=True, help_text="Empty: it has not been summed up.")
    last_y = models.FloatField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["job", "source", "axis", "name"], name="series_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def path(self) -> Path:
        return Job.data_folder_of(self.job_id) / f"series-{self.pk}.f64"
