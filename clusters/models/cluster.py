import contextlib
import dataclasses

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from clusters import validators
from gpuportal.schedulers import hostkeys
from gpuportal.schedulers.values import Request

_PORTS = [MinValueValidator(1), MaxValueValidator(65535)]


class Cluster(models.Model):
    class Scheduler(models.TextChoices):
        HTCONDOR = "htcondor", "HTCondor"
        SLURM = "slurm", "Slurm"

    class Transport(models.TextChoices):
        SSH = "ssh", "SSH to a login node"
        LOCAL = "local", "Local: the workers run on the login node"

    BARRED = "Practice clusters and the local transport are off in a deployment, since their jobs would run on it."

    name = models.SlugField(unique=True, help_text="As the form and the API show it.")
    scheduler = models.CharField(max_length=16, choices=Scheduler)
    enabled = models.BooleanField(default=True, help_text="Off: takes no new jobs. Those under way go on.")
    preset = models.SlugField(blank=True, editable=False, help_text="The preset that it was made from.")
    notes = models.TextField(blank=True, help_text="Shown to users: how to log in there, and the site's rules.")
    reads_pools = models.BooleanField(default=False, help_text="Slurm: add a pool for each partition that has GPUs.")
    staff_only = models.BooleanField(default=False)
    practice = models.BooleanField(default=False, editable=False)
    unavailable = models.TextField(blank=True, editable=False, help_text="Why a practice cluster is not running.")

    transport = models.CharField(max_length=16, choices=Transport, default=Transport.SSH)
    host = models.CharField(max_length=255, blank=True, validators=[validators.host])
    port = models.PositiveIntegerField(default=22, validators=_PORTS)
    host_key = models.TextField(
        blank=True,
        validators=[validators.host_key],
        help_text="The login node's public key, as “ssh-ed25519 AAAA…” or a line of known_hosts. It holds for all "
        "users. Empty: each confirms the key for their own account.",
    )
    jump_host = models.CharField(
        max_length=255, blank=True, validators=[validators.host], help_text="If the login node is reached through one."
    )
    jump_port = models.PositiveIntegerField(default=22, blank=True, validators=_PORTS)
    jump_host_key = models.TextField(blank=True, validators=[validators.host_key], help_text="As for the host key.")
    setup = models.TextField(blank=True, help_text="Shell lines to run before the scheduler's commands.")
    tick_seconds = models.PositiveIntegerField(
        default=30, validators=[MinValueValidator(1)], help_text="Between an account's queries of the queue."
    )
    sample_seconds = models.PositiveIntegerField(
        default=300, validators=[MinValueValidator(1)], help_text="Between counts of the pools' GPUs."
    )

    class Meta:
        ordering = ["practice", "name"]

    def __str__(self) -> str:
        return self.name

    @property
    def shares_files(self) -> bool:
        """Whether a job works in its job folder. Otherwise the scheduler carries its files to the node."""
        return self.scheduler == self.Scheduler.SLURM

    @classmethod
    def barred(cls) -> "models.QuerySet[Cluster]":
        """Those that `is_barred`. A deployment has such rows only from a backup, or from before it was one."""
        ours = cls.objects.filter(models.Q(practice=True) | ~models.Q(transport=cls.Transport.SSH))
        return ours if settings.DEPLOYED else ours.none()

    @property
    def is_barred(self) -> bool:
        return bool(settings.DEPLOYED) and (self.practice or self.transport != self.Transport.SSH)

    def clean(self) -> None:
        # One that came with a backup can still be switched off.
        if self.is_barred and not self.practice and (self.enabled or not self.barred().filter(pk=self.pk).exists()):
            raise ValidationError({"transport": f"{self.BARRED} Choose SSH."})
        self.jump_port = self.jump_port or 22
        for name in ("host_key", "jump_host_key"):
            with contextlib.suppress(ValueError):  # it is empty, or its validator says what is wrong
                setattr(self, name, hostkeys.line(hostkeys.parse_host_key(getattr(self, name))))
        if self.transport == self.Transport.SSH:
            if not self.host:
                raise ValidationError({"host": "An SSH connection needs this."})
        elif self.pk and self.accounts.exclude(method="file").exists():
            raise ValidationError(
                {"transport": "Users have connected their own accounts here, which takes SSH. Add another cluster."}
            )


class Environment(models.Model):
    """A Python on a cluster, and what activates it."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="environments")
    name = models.SlugField()
    description = models.CharField(max_length=200, blank=True)
    setup = models.TextField(blank=True, help_text="Shell lines to run on the node, such as “source activate tf”.")
    python = models.CharField(
        max_length=1000, default="python3", validators=[validators.one_line], help_text="A path, or a command's name."
    )
    position = models.PositiveIntegerField(default=0, help_text="The lowest is the default.")

    class Meta:
        ordering = ["position", "id"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="environment_name")]

    def __str__(self) -> str:
        return self.name

    def activate(self, request: Request) -> Request:
        return dataclasses.replace(request, setup=self.setup, python=self.python)
