from django.db import models

from clusters.models.cluster import Cluster
from clusters.models.pool import Pool


class LatestCensus(models.Model):
    """A cluster's GPUs as they were last counted. The JSON is that of a `Tally`."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="census")
    time = models.DateTimeField(help_text="Lags while no count changes. Redis has the time of the very last.")
    whole = models.JSONField()
    pools = models.JSONField(help_text="By the pool's id.")

    def __str__(self) -> str:
        return f"census of {self.cluster}"


class PoolHour(models.Model):
    """Old samples, rolled up: each count times the seconds for which it held. Sums of rows are as exact as one."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="hours", db_index=False)
    hour = models.IntegerField(help_text="Since 1970.")

    seconds = models.FloatField(default=0, help_text="That were sampled.")
    gpus = models.FloatField(default=0)
    in_use = models.FloatField(default=0)
    free = models.FloatField(default=0)

    detailed_seconds = models.FloatField(default=0, help_text="Of samples that have the next three counts.")
    portal = models.FloatField(default=0)
    elsewhere = models.FloatField(default=0)
    offline = models.FloatField(default=0)

    queue_seconds = models.FloatField(default=0, help_text="Of samples that have the queue's length.")
    queued = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "hour"], name="pool_hour")]

    def __str__(self) -> str:
        return f"hour {self.hour}"
