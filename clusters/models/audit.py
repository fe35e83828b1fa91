from django.db import models
from django.utils import timezone


class AuditEntry(models.Model):
    """Something that staff did to others' work. It holds names and no links, so that it outlives all that it names."""

    time = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=150)
    action = models.CharField(max_length=32)
    owner = models.CharField(max_length=150, blank=True, help_text="Empty: all who use a shared account.")
    job = models.PositiveBigIntegerField(null=True)
    subject = models.TextField(help_text="The job's name, or the account.")
    reason = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"
