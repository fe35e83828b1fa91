from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone


class Sweep(models.Model):
    """Jobs that differ only in their arguments, and are managed as one."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="sweeps")
    name = models.CharField(max_length=255)
    at_once = models.PositiveIntegerField(help_text="How many of its jobs may be with a scheduler.")
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"sweep {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("sweeps:detail", args=[self.pk])
