from django.db import models

from jobs.models.job import Job


class Examination(models.Model):
    """What the doctor keeps of a job. It is apart from the job's row, which every page and list reads."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="examination")
    start = models.PositiveIntegerField(default=0, help_text="The number of the start that `notes` are about.")
    log_offset = models.PositiveBigIntegerField(default=0, help_text="How much of the log has been read.")
    is_hooked = models.BooleanField(default=False, help_text="The runner reports epochs, so the log's are not used.")
    notes = models.JSONField(default=dict, help_text="Working state. If it cannot be read, it begins afresh.")
    gauges = models.JSONField(default=dict, help_text="Telemetry over time, for the charts.")
    readings = models.PositiveBigIntegerField(default=0, help_text="How many went into `gauges`.")
    report = models.TextField(blank=True, help_text="On the latest slowdown.")

    def __str__(self) -> str:
        return f"examination of job {self.pk}"
