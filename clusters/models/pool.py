from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from clusters import validators
from clusters.models.cluster import Cluster


class Pool(models.Model):
    """GPUs that a job may ask for: by flags on HTCondor, as a partition on Slurm."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="pools")
    name = models.SlugField(help_text="As the API takes it. On Slurm, best the partition's name.")
    title = models.CharField(max_length=100)
    reaches = models.CharField(max_length=200, help_text="One line for the form: which GPUs this opens.")
    risks = models.CharField(max_length=200, help_text="One line for the form: what can happen to a job there.")
    position = models.PositiveIntegerField(default=0, help_text="The lowest is the default.")
    enabled = models.BooleanField(default=True)

    flags = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.pool_flags],
        help_text='HTCondor: submit lines, such as {"+WantGPULab": true}.',
    )
    length_flag = models.CharField(
        max_length=100,
        blank=True,
        validators=[validators.flag_name],
        help_text="HTCondor: the flag that takes a job length's name, such as +GPUJobLength.",
    )
    constraint = models.CharField(
        max_length=1000, blank=True, help_text="HTCondor: the slots to count on the usage page. Empty: all."
    )
    partition = models.CharField(max_length=100, blank=True, validators=[validators.partition], help_text="Slurm.")
    excludes = models.ManyToManyField("self", blank=True, help_text="Pools that cannot be chosen with this one.")

    max_gpus = models.PositiveIntegerField("most GPUs", null=True, blank=True)
    max_cpus = models.PositiveIntegerField("most CPUs", null=True, blank=True)
    max_memory_mb = models.PositiveIntegerField("most memory (MB)", null=True, blank=True)
    max_disk_mb = models.PositiveIntegerField("most disk (MB)", null=True, blank=True)
    max_minutes = models.PositiveIntegerField("most minutes", null=True, blank=True)
    checkpoint_minutes = models.PositiveIntegerField(
        "most minutes between checkpoints", null=True, blank=True, help_text="Jobs that ask for fewer saves get this."
    )
    conflicts = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.conflicts],
        help_text='HTCondor: attributes that a job here must not require, with why, as {"HasCHTCStaging": "…"}.',
    )

    class Meta:
        ordering = ["position", "id"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="pool_name")]

    def __str__(self) -> str:
        return f"{self.name} on {self.cluster}"

    def clean(self) -> None:
        self.flags = self.flags or {}
        if not hasattr(self, "cluster"):
            return
        if self.cluster.scheduler == Cluster.Scheduler.HTCONDOR:
            if self.partition:
                raise ValidationError({"partition": "HTCondor has no partitions. Use flags."})
        elif self.flags or self.length_flag:
            raise ValidationError({"flags": "Slurm takes no flags. Name a partition."})
        elif not self.partition:
            raise ValidationError({"partition": "A pool on Slurm needs its partition."})


class JobLength(models.Model):
    """A class of run time that a pool makes jobs declare."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="lengths")
    name = models.SlugField()
    max_minutes = models.PositiveIntegerField("most minutes")
    max_gpus = models.PositiveIntegerField("most GPUs", null=True, blank=True)
    default = models.BooleanField(default=False, help_text="For jobs that state no time.")

    class Meta:
        ordering = ["max_minutes"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="length_name")]

    def __str__(self) -> str:
        return self.name


class PoolSample(models.Model):
    """A pool's GPUs from `time` until its next sample. One is stored only when a count changes."""

    COUNTS = ("gpus", "in_use", "free", "portal", "elsewhere", "offline")

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="samples")
    time = models.DateTimeField(default=timezone.now)
    gpus = models.PositiveIntegerField()
    in_use = models.PositiveIntegerField()
    free = models.PositiveIntegerField()
    # Samples of an earlier release have none of these.
    portal = models.PositiveIntegerField(null=True, help_text="Of those in use.")
    elsewhere = models.PositiveIntegerField(null=True, help_text="In use, and counted outside this pool.")
    offline = models.PositiveIntegerField(null=True)
    queued = models.PositiveIntegerField(null=True, help_text="Jobs.")
    until = models.DateTimeField(null=True, help_text="Set if the counting broke off before the next sample.")

    class Meta:
        get_latest_by = "time"
        indexes = [models.Index(fields=["pool", "time"])]

    def __str__(self) -> str:
        return f"{self.in_use} of {self.gpus} GPUs in use"
