import dataclasses

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from clusters.models.account import Account
from gpuportal.schedulers.environments import activation
from gpuportal.schedulers.environments.description import Description, Found, Kind
from gpuportal.schedulers.values import Request


class OwnEnvironment(models.Model):
    """An environment that a user has saved. The account's loop prepares it once, in `folder`."""

    class State(models.TextChoices):
        PREPARING = "preparing"
        READY = "ready"
        FAILED = "failed"
        REMOVED = "removed"  # until its folder is gone too

    TITLES = {
        Kind.BUILD: "Built from a list of packages",
        Kind.CONDA: "Conda environment",
        Kind.VENV: "Virtual environment",
        Kind.MODULES: "Modules",
        Kind.PACKED: "Packed conda environment",
        Kind.CONTAINER: "Container image",
    }

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="environments")
    account = models.ForeignKey(Account, models.CASCADE, related_name="environments")
    name = models.CharField(max_length=50)
    created = models.DateTimeField(default=timezone.now)

    kind = models.CharField(max_length=16)
    source = models.CharField(max_length=1000, blank=True)
    modules = models.JSONField(default=list)
    packages = models.TextField(blank=True, help_text="The environment.yml or requirements.txt, as it was given.")
    python = models.CharField(max_length=20, blank=True, help_text="The version to build, if `packages` names none.")
    pack = models.BooleanField(default=False)
    destination = models.CharField(max_length=1000, blank=True)

    folder = models.CharField(max_length=600)
    state = models.CharField(max_length=16, choices=State, default=State.PREPARING)
    notes = models.JSONField(default=list)
    log = models.TextField(blank=True, help_text="Its end.")
    problem = models.TextField(blank=True)
    facts = models.JSONField(default=dict)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "account", "name"], condition=~models.Q(state="removed"), name="own_environment_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("environments:detail", args=[self.pk])

    @property
    def title(self) -> str:
        return self.TITLES[Kind(self.kind)]

    @property
    def given(self) -> Description:
        return Description(Kind(self.kind), self.source, tuple(self.modules), self.pack, self.destination)

    @property
    def found(self) -> Found:
        return Found(**self.facts)

    @property
    def description(self) -> str:
        """One line, as staff write for theirs."""
        if self.state != self.State.READY:
            return self.state
        found = self.found
        return ", ".join(filter(None, [found.python and f"Python {found.python}", found.frameworks])) or "not checked"

    def activate(self, request: Request) -> Request:
        return activation.apply(request, self.given, self.found)

    def mark_ready(self, found: Found) -> None:
        self.state, self.facts = self.State.READY, dataclasses.asdict(found)
