from django.conf import settings
from django.db import models


class Group(models.Model):
    """A lab. Its members see the jobs that are shared with it, and its leads also see its usage."""

    name = models.SlugField(unique=True, help_text="Letters, digits, hyphens and underscores.")
    members = models.ManyToManyField(settings.AUTH_USER_MODEL, through="Membership", related_name="labs")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    group = models.ForeignKey(Group, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    is_lead = models.BooleanField("lead", default=False, help_text="Sees what each member uses.")
    is_guest = models.BooleanField("guest", default=False, help_text="Does not count against the group's limits.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["group", "user"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} in {self.group}"
