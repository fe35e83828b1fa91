from jobs.models import datasets, notifications, secrets, tallies  # noqa: F401
from jobs.models.examination import Examination
from jobs.models.files import Artifact, Blob, Input, OriginFile, Series
from jobs.models.groups import Group, Membership
from jobs.models.history import Event, Start, Symptom
from jobs.models.idempotency import IdempotencyKey
from jobs.models.job import Job
from jobs.models.quotas import Quota
from jobs.models.submission import FolderRemoval, Submission
from jobs.models.sweeps import Sweep

__all__ = [
    "Artifact",
    "Blob",
    "Event",
    "Examination",
    "FolderRemoval",
    "Group",
    "IdempotencyKey",
    "Input",
    "Job",
    "Membership",
    "OriginFile",
    "Quota",
    "Series",
    "Start",
    "Submission",
    "Sweep",
    "Symptom",
]
