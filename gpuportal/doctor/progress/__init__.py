"""Reads epoch, step, speed and metrics from whatever a training script prints. The rules are in docs/progress.md.

`skimming` picks the lines to read. `layouts` finds where a line's fields are, `reports` reads their values, and
`tracker` decides what they mean, given the lines before.
"""

from gpuportal.doctor.progress.reader import ProgressReader
from gpuportal.doctor.progress.results import News, Point, Progress, Timing

__all__ = ["News", "Point", "Progress", "ProgressReader", "Timing"]
