"""A short job that trains a few steps, saves and resumes."""

from jobs.trials.planning import Plan, for_spec, plan
from jobs.trials.reporting import Report, conclude, report, shape

__all__ = ["Plan", "Report", "conclude", "for_spec", "plan", "report", "shape"]
