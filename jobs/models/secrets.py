from django.conf import settings
from django.db import models
from django.utils import timezone

from jobs.models.submission import Submission


class Secret(models.Model):
    """Only `jobs.secrets.vault` reads or writes the value. The admin does not list these."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="secrets")
    name = models.CharField(max_length=100)
    sealed = models.TextField()
    changed = models.DateTimeField(default=timezone.now, help_text="When it got its present value.")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_secret_of_a_name")]

    def __str__(self) -> str:
        return self.name


class SecretsFile(models.Model):
    """A job folder may hold secrets, which this submission was the last to put there."""

    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True, related_name="secrets_file")

    def __str__(self) -> str:
        return f"the secrets of submission {self.pk}"
