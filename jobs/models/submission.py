from django.db import models
from django.utils import timezone

from clusters.models import Account
from gpuportal.schedulers.site_options import SiteOptions
from gpuportal.schedulers.values import Handle, Request
from jobs.models.job import Job


class Submission(models.Model):
    """One scheduler job. It exists, with its token, before anything is sent.

    A job's submissions to one account share a job folder, and no two of a job's are ever with a scheduler at once.
    """

    class Interruption(models.TextChoices):
        WARNED = "warned"
        HARD = "hard"

    job = models.ForeignKey(Job, models.CASCADE, related_name="submissions")
    # SQLite would prefer an index of this to the narrow ones, and read all of an account's past every second.
    account = models.ForeignKey(Account, models.PROTECT, related_name="submissions", db_index=False)
    token = models.CharField(max_length=32, unique=True)
    folder = models.CharField(max_length=600)
    options = models.JSONField(help_text="The rest of the request, fixed when it was made.")
    submit_file = models.TextField()
    created = models.DateTimeField(default=timezone.now)
    automatic = models.BooleanField(default=False, help_text="Made by the portal, to continue the one before.")
    first_start = models.PositiveIntegerField(default=1, help_text="Start folders below this are earlier submissions'.")

    admitted = models.BooleanField(default=True, help_text="Off: nothing is sent, since its job waits on a limit.")
    delivered = models.BooleanField(default=True, help_text="Its checkpoints and large files are in the job folder.")
    due = models.DateTimeField(default=timezone.now, help_text="No submit or cancel is sent before this.")
    attempted = models.BooleanField(default=False, help_text="The scheduler may have it, with or without an id here.")
    scheduler_id = models.CharField(max_length=100, blank=True)
    node = models.CharField(max_length=255, blank=True)
    offsets = models.JSONField(default=dict, help_text="How much of each file in the job folder has been taken in.")
    unwanted = models.BooleanField(default=False, help_text="To be removed from the queue.")
    leaving = models.BooleanField(default=False, help_text="To be removed from the queue, once it has saved.")
    requeues = models.BooleanField(null=True, help_text="Whether its scheduler would start it again, if known.")
    interruption = models.CharField(max_length=8, choices=Interruption, blank=True, help_text="Asked for, not sent.")

    restored = models.BooleanField(default=False, help_text="From a backup, after which it may have been withdrawn.")
    missing_since = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True, help_text="When the scheduler confirmed that it is gone.")
    end_cause = models.CharField(max_length=16, blank=True)
    end_reason = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    closed = models.BooleanField(default=False, help_text="Nothing more is to be asked of the scheduler.")
    settled = models.DateTimeField(null=True, help_text="When its job folder had no more to say about the job.")
    times_due = models.DateTimeField(null=True, db_index=True, help_text="When to ask for its starts' times.")

    # These are kept on the last submission that used the folder.
    tidy_due = models.DateTimeField(null=True, db_index=True, help_text="When to see whether its folder can go.")
    kept_because = models.TextField(blank=True)
    folder_removed = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]
        get_latest_by = "id"
        indexes = [
            models.Index(fields=["account"], condition=models.Q(closed=False), name="open_submissions"),
            models.Index(fields=["id"], condition=models.Q(closed=False, admitted=False), name="waiting_submissions"),
            models.Index(fields=["job"], condition=models.Q(closed=False, admitted=True), name="admitted_submissions"),
        ]

    def __str__(self) -> str:
        return f"submission {self.pk}"

    @property
    def request(self) -> Request:
        site = SiteOptions(**self.options.get("site", {}))
        tuples = {name: tuple(value) for name, value in self.options.items() if isinstance(value, list)}
        return Request(token=self.token, folder=self.folder, **{**self.options, **tuples, "site": site})

    @property
    def needs_portal(self) -> bool:
        """Whether the job would stand still after an interruption, until the portal submitted it again."""
        return not self.closed and (self.automatic if self.requeues is None else not self.requeues)

    @property
    def handle(self) -> Handle:
        return Handle(self.token, self.folder, self.scheduler_id)


class FolderRemoval(models.Model):
    """A folder that is to go, still on the cluster. `scheduler_id` is set if the job may still be leaving the queue."""

    account = models.ForeignKey(Account, models.CASCADE, related_name="removals")
    token = models.CharField(max_length=32)
    folder = models.CharField(max_length=600)
    scheduler_id = models.CharField(max_length=100, blank=True)
    doubtful = models.BooleanField(default=False, help_text="The scheduler may have the job, under an unknown id.")
    due = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.folder
