import re
import uuid

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from jobs.models.job import Job
from jobs.models.sweeps import Sweep

HOST_NAME = r"[a-z0-9][a-z0-9-]{0,62}(?:\.[a-z0-9][a-z0-9-]{0,62})*"


class Topic(models.TextChoices):
    """What a user chooses to hear of."""

    SUCCEEDED = "succeeded", "A job succeeds"
    FAILED = "failed", "A job fails, or is removed on the cluster"
    CANCELLED = "cancelled", "A job is cancelled"
    HELD = "held", "A job is held"
    FINDING = "finding", "A job gets a finding"
    QUEUED = "queued", "A job only waits for busy machines"
    SIGN_IN = "sign_in", "An account with jobs needs a sign-in"
    STAFF = "staff", "Staff pause or cancel a job"


class AllowedHost(models.Model):
    """Where webhooks may go."""

    host = models.CharField(
        max_length=253, help_text="Such as hooks.slack.com, or *.example.org for every name under that one."
    )
    port = models.PositiveIntegerField(default=443, validators=[MinValueValidator(1), MaxValueValidator(65535)])
    scheme = models.CharField(
        max_length=5, choices=[("https", "https"), ("http", "http, unencrypted")], default="https"
    )
    is_internal = models.BooleanField(
        "internal",
        default=False,
        help_text="It may have a private or loopback address. Every user can then post to any path of it.",
    )

    class Meta:
        verbose_name = "webhook host"
        ordering = ["host", "port"]
        constraints = [models.UniqueConstraint(fields=["host", "port", "scheme"], name="one_webhook_host")]

    def __str__(self) -> str:
        is_usual = (self.scheme, self.port) in (("https", 443), ("http", 80))
        return f"{self.scheme}://{self.host}" + ("" if is_usual else f":{self.port}")

    def clean(self) -> None:
        self.host = self.host.lower().removesuffix(".")
        if self.host and not re.fullmatch(rf"(\*\.(?=.+\.))?{HOST_NAME}", self.host):
            raise ValidationError({"host": "Give a host's name or IPv4 address alone, with no scheme, port or path."})
        if self.host.startswith("*") and self.is_internal:
            raise ValidationError({"host": "Name an internal host in full, since * would open a whole network."})

    def covers(self, host: str) -> bool:
        return host.endswith(self.host[1:]) if self.host.startswith("*.") else host == self.host


class Destination(models.Model):
    """A user's mailbox or webhook. One worker at a time leases it and sends to it. The admin does not list these."""

    class Kind(models.TextChoices):
        EMAIL = "email", "Email"
        JSON = "json", "Signed JSON"
        SLACK = "slack", "Slack"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="destinations")
    kind = models.CharField(max_length=8, choices=Kind)
    name = models.CharField(max_length=100, blank=True)
    shown = models.CharField(max_length=300, help_text="The mail address, or only the webhook's host.")
    sealed_url = models.TextField(blank=True)
    sealed_secret = models.TextField(blank=True, help_text="Signs its JSON.")
    topics = models.JSONField(default=list)
    created = models.DateTimeField(default=timezone.now)
    # The row stays, or a job's transaction that had just addressed it would fail on the foreign key.
    is_removed = models.BooleanField(default=False)
    lease_token = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["owner"], condition=models.Q(kind="email", is_removed=False), name="one_mail_address"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.shown})" if self.name else self.shown


class Delivery(models.Model):
    """A row of the outbox: one message to one destination."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        FAILED = "failed"

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="deliveries")
    key = models.CharField(max_length=200, help_text="The same for the same news, which is told once.")
    message = models.JSONField()
    message_id = models.UUIDField(default=uuid.uuid4, help_text="The same in every attempt.")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    sweep = models.ForeignKey(Sweep, models.SET_NULL, null=True, related_name="+")
    state = models.CharField(max_length=8, choices=State, default=State.PENDING)
    created = models.DateTimeField(default=timezone.now)
    due = models.DateTimeField(default=timezone.now)
    sent = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["state", "due"])]
        constraints = [models.UniqueConstraint(fields=["destination", "key"], name="news_is_told_once")]

    def __str__(self) -> str:
        return f"delivery {self.pk}"


class SweepEnding(models.Model):
    """A job of the sweep has ended. Whether it was the last is asked later: two that end at once see each other run."""

    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"an ending in sweep {self.sweep_id}"
