from jobs.models import datasets, secrets  # noqa: F401
from jobs.models.examination import Examination
from jobs.models.files import Artifact, Blob, Input, OriginFile, Series
from jobs.models.groups import Group, Membership
from jobs.models.history import Event, Start, Symptom
from jobs.models.job import Job
from jobs.models.submission import FolderRemoval, Submission
from jobs.models.sweeps import Sweep

__all__ = [
    "Artifact",
    "Blob",
    "Event",
    "Examination",
    "FolderRemoval",
    "Group",
    "Input",
    "Job",
    "Membership",
    "OriginFile",
    "Series",
    "Start",
    "Submission",
    "Sweep",
    "Symptom",
]
