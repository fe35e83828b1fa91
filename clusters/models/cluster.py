from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from clusters import validators


class Cluster(models.Model):
    class Scheduler(models.TextChoices):
        HTCONDOR = "htcondor", "HTCondor"
        SLURM = "slurm", "Slurm"

    class Transport(models.TextChoices):
        SSH = "ssh", "SSH to a login node"
        LOCAL = "local", "Local: the workers run on the login node"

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
    host = models.CharField(max_length=255, blank=True)
    port = models.PositiveIntegerField(default=22, validators=[MinValueValidator(1), MaxValueValidator(65535)])
    host_key = models.TextField(
        blank=True,
        validators=[validators.host_key],
        help_text="The login node's public key, such as “ssh-ed25519 AAAA…”. No other key is accepted.",
    )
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

    def clean(self) -> None:
        if self.transport == self.Transport.SSH:
            missing = [name for name in ("host", "host_key") if not getattr(self, name)]
            if missing:
                raise ValidationError(dict.fromkeys(missing, "An SSH connection needs this."))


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
