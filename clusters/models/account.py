from django.conf import settings
from django.db import models

from clusters import validators
from clusters.models.cluster import Cluster


class Account(models.Model):
    """A login on a cluster. One worker at a time leases it and holds its only connection."""

    FULL = "Jobs wait until there is room."  # ends a `problem` that is a full disk or quota

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="accounts")
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        blank=True,
        help_text="Empty: shared by all users who have no account of their own here.",
    )
    username = models.CharField(max_length=100, blank=True, help_text="For SSH.")
    key_file = models.CharField(
        max_length=1000, blank=True, help_text="For SSH: the path of a private key on the workers' machine."
    )
    work_root = models.CharField(
        max_length=500,
        default="gpuportal-jobs",
        validators=[validators.folder],
        help_text="Where job folders go on the cluster: absolute, or relative to the account's home.",
    )

    offers = models.JSONField(default=dict, editable=False, help_text="What the scheduler offers to this login.")
    lease_token = models.CharField(max_length=32, blank=True, editable=False)
    lease_until = models.DateTimeField(null=True, editable=False)
    problem = models.TextField(blank=True, editable=False)
    # Written when the connection breaks or mends, so that idle ticks write nothing.
    last_contact = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "owner"], name="one_account_each"),
            models.UniqueConstraint(fields=["cluster"], condition=models.Q(owner=None), name="one_shared_account"),
        ]

    def __str__(self) -> str:
        return f"{self.username or 'local'} on {self.cluster}"

    @property
    def is_full(self) -> bool:
        return self.problem.endswith(self.FULL)
