from django.conf import settings
from django.db import models
from django.utils import timezone


class IdempotencyKey(models.Model):
    """What a request made. It outlives that, so that a late repeat does not bring a deleted job back."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=255)
    fingerprint = models.CharField(max_length=64, help_text="Of the request's route, fields and files.")
    made_id = models.PositiveBigIntegerField(help_text="A job or a sweep, as the route has it.")
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "key"], name="idempotency_key")]

    def __str__(self) -> str:
        return self.key
