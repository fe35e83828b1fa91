from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from clusters.models import Account, Cluster
from jobs.states import CANCEL, FINISHED, PAUSE, RESUMABLE, State


class Job(models.Model):
    """What the user asked for, and the latest that is known of it. Change it only inside `transitions.locked`."""

    class Sync(models.TextChoices):
        EVERY = "every", "Each one, as it is made"
        LAST = "last", "Only the last, at a pause or the end"

    class Saves(models.TextChoices):
        TRAINING = "training"
        FILES = "files"  # its own, at an exit 85

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="jobs")
    group = models.ForeignKey(
        "Group", models.SET_NULL, null=True, related_name="jobs", db_index=False, help_text="Shared with it."
    )
    sweep = models.ForeignKey("Sweep", models.PROTECT, null=True, related_name="jobs")
    name = models.CharField(max_length=255)
    entry = models.CharField(max_length=1024, help_text="A file's name, or what the user gave for the command.")
    command = models.JSONField(default=list, help_text="Empty, unless the entry is a module or a command.")
    project = models.ForeignKey("Blob", models.PROTECT, null=True, related_name="projects", help_text="An archive.")
    project_name = models.CharField(max_length=255, blank=True)
    script_name = models.CharField(max_length=255, blank=True, help_text="The input in the script's field, if any.")
    git = models.JSONField(default=dict, help_text="Empty, unless the cluster fetches the code.")
    variables = models.JSONField(default=dict)
    secrets = models.JSONField(default=list, help_text="Their names.")
    datasets = models.JSONField(default=list, help_text="What each was when the job was made.")
    is_trial = models.BooleanField(default=False)
    trial = models.JSONField(default=dict, help_text="What a trial run has found.")
    is_shell = models.BooleanField(default=False)
    arguments = models.JSONField(default=list)
    code_hash = models.CharField(max_length=64)
    seed = models.PositiveIntegerField()
    warnings = models.JSONField(default=list)
    forecast = models.JSONField(default=dict, help_text="Its protection, as read from its files before it ran.")

    # Pools and the environment are kept by name, so that a job's record outlives their rows.
    account = models.ForeignKey(Account, models.PROTECT, related_name="jobs")
    environment = models.CharField(max_length=50)
    pools = models.JSONField(default=list)
    job_length = models.CharField(max_length=50, blank=True, help_text="Empty: the one that fits `minutes`.")
    nodes = models.PositiveIntegerField(default=1)
    gpus = models.PositiveIntegerField()
    cpus = models.PositiveIntegerField()
    memory_mb = models.PositiveIntegerField()
    disk_mb = models.PositiveIntegerField()
    minutes = models.PositiveIntegerField(null=True)
    memory_budget = models.CharField(max_length=10, blank=True, help_text="Empty, auto or megabytes.")
    site_options = models.JSONField(default=dict, help_text="Those that the user gave.")
    checkpoint_epochs = models.PositiveIntegerField(null=True)
    checkpoint_minutes = models.FloatField(null=True)
    overridden = models.JSONField(default=dict, help_text="What was asked for, where a pool forced another value.")
    keep_checkpoints = models.PositiveIntegerField(null=True, help_text="Empty: none is pruned.")
    sync_checkpoints = models.CharField(max_length=8, default=Sync.EVERY)
    outputs = models.JSONField(default=list, help_text="Patterns for the files that come back. Empty: all.")
    start_from = models.CharField(max_length=150, blank=True, help_text="JOB/ARTIFACT, as it was when this was made.")
    origin_label = models.CharField(max_length=100, blank=True)

    state = models.CharField(max_length=16, default=State.SUBMITTING)
    outcome = models.CharField(max_length=16, blank=True, help_text="The state that follows syncing.")
    reason = models.TextField(blank=True)
    findings = models.JSONField(default=list)
    exit_code = models.IntegerField(null=True)
    cancel_requested = models.BooleanField(default=False)
    pause_requested = models.BooleanField(default=False)
    intervention = models.JSONField(default=dict, help_text="Staff's pause or cancellation, until it is resumed.")
    created = models.DateTimeField(default=timezone.now)
    finished = models.DateTimeField(null=True)
    revision = models.PositiveBigIntegerField(default=0, help_text="Grows with every change that a page could show.")

    epoch = models.PositiveIntegerField(null=True)
    epochs = models.PositiveIntegerField(null=True)
    step = models.PositiveIntegerField(null=True)
    steps = models.PositiveIntegerField(null=True)
    epochs_done = models.FloatField(default=0, help_text="With the fraction of the one under way.")
    step_seconds = models.FloatField(null=True)
    seconds_left = models.FloatField(null=True)
    metrics = models.JSONField(default=dict)
    start_count = models.PositiveIntegerField(default=0)
    checkpoint_epoch = models.PositiveIntegerField(null=True)
    checkpoint_step = models.PositiveIntegerField(default=0, help_text="Batches done after `checkpoint_epoch`.")
    protection = models.JSONField(default=dict, help_text="The runner's latest word on the present code.")
    saves = models.CharField(max_length=8, blank=True, help_text="What the present code is known to have saved.")
    silent_since = models.DateTimeField(null=True, help_text="When it became running, until an epoch is heard of.")
    log_size = models.PositiveBigIntegerField(default=0, help_text="Bytes past this in the file were never committed.")

    is_foreign = False  # `queries` sets this on another user's job, which the viewer may only read

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["owner", "-id"]),
            models.Index(fields=["owner", "state", "-id"]),
            models.Index(fields=["state", "finished"]),
            # All that a list is filtered by, apart from words.
            models.Index(fields=["owner", "group", "state", "account", "sweep", "id"], name="own_jobs"),
            models.Index(fields=["group", "owner", "state", "account", "sweep", "id"], name="shared_jobs"),
        ]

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
        return self.data_folder_of(self.pk)

    @staticmethod
    def data_folder_of(job_id: int) -> Path:
        return Path(settings.HOME, "job-data", str(job_id))

    @property
    def elapsed_seconds(self) -> float:
        return ((self.finished or timezone.now()) - self.created).total_seconds()

    @property
    def budget(self) -> int | str | None:
        return int(self.memory_budget) if self.memory_budget.isdecimal() else self.memory_budget or None

    @property
    def interpreter(self) -> str:
        return "shell" if self.command or self.is_shell else "python"

    @property
    def command_line(self) -> list[str]:
        return [*(self.command or ["bash" if self.is_shell else "python", self.entry]), *self.arguments]

    @property
    def staff_note(self) -> str:
        done = {PAUSE: "Paused", CANCEL: "Cancelled"}.get(self.intervention.get("action", ""))
        return (
            f"{done} by {self.intervention['by']}, of the portal's staff: {self.intervention['reason']}" if done else ""
        )

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED

    @property
    def is_cancelling(self) -> bool:
        return self.cancel_requested and not self.is_finished

    @property
    def can_cancel(self) -> bool:
        return self.outcome not in FINISHED and not self.cancel_requested

    @property
    def is_pausing(self) -> bool:
        return self.pause_requested and self.can_cancel

    @property
    def can_pause(self) -> bool:
        return self.can_cancel and not self.pause_requested and self.state not in (State.PAUSED, State.SYNCING)

    @property
    def can_resume(self) -> bool:
        return self.state in RESUMABLE and not (self.cancel_requested or self.pause_requested)

    @property
    def can_remedy(self) -> bool:
        return self.can_resume or (self.can_pause and self.state in (State.QUEUED, State.RUNNING))

    @property
    def can_abandon(self) -> bool:
        return self.is_cancelling or (self.state == State.SYNCING and self.outcome in FINISHED)

    @property
    def can_interrupt(self) -> bool:
        return self.state == State.RUNNING and self.can_pause
