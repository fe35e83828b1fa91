"""Tell why a job failed, was held or refused, or left its GPU unused, from what its log says."""

from gpuportal.doctor.causes.reader import CauseReader

__all__ = ["CauseReader"]
