from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from jobs.models.groups import Group


class Quota(models.Model):
    """The limits of one user or one group, or the site's defaults for all of either."""

    class Default(models.TextChoices):
        USERS = "users", "Each user"
        GROUPS = "groups", "Each group"

    class Period(models.TextChoices):
        DAY = "day"
        WEEK = "week"
        MONTH = "month"
        YEAR = "year"

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="quota")
    group = models.OneToOneField(Group, models.CASCADE, null=True, blank=True, related_name="quota")
    default_for = models.CharField("site default for", max_length=8, choices=Default, blank=True)

    gpus = models.PositiveIntegerField(
        "GPUs at once", null=True, blank=True, help_text="Queued jobs count too. With 0, only jobs without a GPU run."
    )
    gpu_hours = models.FloatField(
        "GPU-hours", null=True, blank=True, validators=[MinValueValidator(0.0001), MaxValueValidator(10**9)]
    )
    period = models.CharField(
        "GPU-hours are per",
        max_length=8,
        choices=Period,
        default=Period.MONTH,
        help_text="Of the calendar, in UTC. A week begins on Monday.",
    )
    storage_gb = models.FloatField(
        "storage (GB)",
        null=True,
        blank=True,
        validators=[MinValueValidator(0.0001), MaxValueValidator(10**9)],
        help_text="On the portal: datasets, uploads, logs, checkpoints and models.",
    )
    ignores_default = models.BooleanField(
        "ignore the site default", default=False, help_text="An empty limit is then no limit, instead of the default."
    )

    class Meta:
        ordering = ["-default_for", "id"]
        constraints = [
            models.CheckConstraint(
                name="quota_of_one",
                condition=Q(user__isnull=False, group=None, default_for="")
                | Q(user=None, group__isnull=False, default_for="")
                | (Q(user=None, group=None) & ~Q(default_for="")),
                violation_error_message="Choose exactly one of these: a user, a group or a site default.",
            ),
            models.UniqueConstraint(
                name="one_default_quota",
                fields=["default_for"],
                condition=~Q(default_for=""),
                violation_error_message="This site default exists already. Change that one.",
            ),
        ]

    def __str__(self) -> str:
        if self.default_for:
            return f"{self.get_default_for_display()} (site default)"
        return f"User {self.user}" if self.user_id else f"Group {self.group}"
