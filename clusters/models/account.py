from dataclasses import dataclass

from django.conf import settings
from django.db import models
from django.urls import reverse

from clusters import validators
from clusters.models.cluster import Cluster
from gpuportal.schedulers import hostkeys


@dataclass(frozen=True)
class ShownKey:
    """A host key that awaits a person's decision. `pinned` is the key that it would replace, if any."""

    host: str
    is_jump: bool
    key: str
    pinned: str
    replaces_staffs: bool

    @property
    def kind(self) -> str:
        return self.key.split()[0]

    @property
    def fingerprint(self) -> str:
        return hostkeys.fingerprint(self.key)

    @property
    def pinned_fingerprint(self) -> str:
        return hostkeys.fingerprint(self.pinned)


class Account(models.Model):
    """A login on a cluster. One worker at a time leases it and holds its only connection."""

    class Method(models.TextChoices):
        PASSWORD = "password", "Password, with Duo or another second factor"
        KEY = "key", "A key that the portal makes"
        CERTIFICATE = "certificate", "An SSH certificate"
        FILE = "file", "A key that the portal's staff set"

    class State(models.TextChoices):
        """Only a connected account is ever contacted unasked. That value sorts first, which `ordering` relies on."""

        CONNECTED = "connected"
        DROPPED = "dropped", "Signed out"
        NEW = "new", "Not connected yet"
        OFF = "off", "Disconnected"
        REMOVED = "removed"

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
    jump_username = models.CharField(max_length=100, blank=True, help_text="On the jump host. Empty: the same.")
    work_root = models.CharField(
        max_length=500,
        default="gpuportal-jobs",
        validators=[validators.folder],
        help_text="Where job folders go on the cluster: absolute, or relative to the account's home.",
    )

    method = models.CharField(max_length=16, choices=Method, default=Method.FILE, editable=False)
    private_key = models.TextField(blank=True, editable=False, help_text="Encrypted by clusters.sealing.")
    public_key = models.TextField(blank=True, editable=False)
    certificate = models.TextField(blank=True, editable=False)
    # Confirmed for this account alone: one user's mistake must not send another's password to an impostor.
    host_key = models.TextField(blank=True, editable=False)
    jump_host_key = models.TextField(blank=True, editable=False)
    shown = models.JSONField(default=dict, editable=False, help_text="A host key that was not the pinned one.")
    state = models.CharField(max_length=16, choices=State, default=State.CONNECTED, editable=False)
    attended = models.BooleanField(default=False, editable=False, help_text="Its last login took a person.")

    offers = models.JSONField(default=dict, editable=False, help_text="What the scheduler offers to this login.")
    lease_token = models.CharField(max_length=32, blank=True, editable=False)
    lease_until = models.DateTimeField(null=True, editable=False)
    problem = models.TextField(blank=True, editable=False)
    # Written when the connection breaks or mends, so that idle ticks write nothing.
    last_contact = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["state", "id"]  # a cluster's first account speaks for it, so a connected one comes first
        constraints = [
            models.UniqueConstraint(fields=["cluster", "owner"], name="one_account_each"),
            models.UniqueConstraint(fields=["cluster"], condition=models.Q(owner=None), name="one_shared_account"),
        ]

    def __str__(self) -> str:
        return f"{self.username or 'local'} on {self.cluster}"

    def get_absolute_url(self) -> str:
        return reverse("clusters:account", args=[self.cluster.name, "account" if self.owner_id else "shared"])

    @property
    def is_full(self) -> bool:
        return self.problem.endswith(self.FULL)

    def pinned_key(self, is_jump: bool = False) -> str:
        """What staff have pinned holds for everybody."""
        if is_jump:
            return self.cluster.jump_host_key or self.jump_host_key
        return self.cluster.host_key or self.host_key

    @property
    def is_pinned(self) -> bool:
        if self.cluster.transport != Cluster.Transport.SSH:
            return True
        return bool(self.pinned_key() and (self.pinned_key(is_jump=True) or not self.cluster.jump_host))

    @property
    def shown_key(self) -> ShownKey | None:
        """It lapses when the pin changes, as when staff enter the new key."""
        if not self.shown:
            return None
        cluster, is_jump, pinned = self.cluster, self.shown["is_jump"], self.shown["pinned"]
        host, staffs = (cluster.jump_host, cluster.jump_host_key) if is_jump else (cluster.host, cluster.host_key)
        if not host or pinned != self.pinned_key(is_jump):
            return None
        return ShownKey(host, is_jump, self.shown["key"], pinned, bool(staffs))
