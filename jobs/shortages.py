"""What to ask for next time, for a job that ran out of memory or disk."""

from jobs.models import Job

MEMORY, DISK = "host-oom", "disk-full"
_FIELDS = {MEMORY: "memory_mb", DISK: "disk_mb"}


def more(megabytes: int) -> int:
    """How much a held job had used by then says little about its peak."""
    return max(2 * megabytes, 2048)


def suggested(job: Job) -> dict[str, int]:
    """By the name of the form's field."""
    fields = [_FIELDS[finding["cause"]] for finding in job.findings if finding["cause"] in _FIELDS]
    return {field: more(getattr(job, field)) for field in fields}
