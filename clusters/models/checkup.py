from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from clusters.models.account import Account


class Checkup(models.Model):
    """A person's latest request to log in and test an account. The account's loop carries it out.

    Each request is a new row, and deleting the row calls it off.
    """

    class Stage(models.TextChoices):
        ASKED = "asked"
        LOGIN = "login"
        TESTS = "tests"
        DONE = "done"

    account = models.OneToOneField(Account, models.CASCADE, related_name="checkup")
    asked = models.DateTimeField(default=timezone.now)
    stage = models.CharField(max_length=8, choices=Stage, default=Stage.ASKED)
    question = models.JSONField(default=dict, help_text="What the host said last. Answers are never stored.")
    reply_key = models.CharField(max_length=64, blank=True, help_text="Set while answers are awaited: encrypts them.")
    results = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"checkup {self.pk}"

    @property
    def is_stale(self) -> bool:
        """No worker took it in time. Its asker may have left, and a login could ring their phone."""
        waited = timezone.now() - self.asked
        return self.stage == self.Stage.ASKED and waited > timedelta(seconds=settings.ANSWER_SECONDS)

    @property
    def is_under_way(self) -> bool:
        return self.stage != self.Stage.DONE and not self.is_stale
